"""Made-up inputs. Credentials are generated, so that no scanner finds one in this repository."""

import json
import random
import string

from app.review.storage.prepared_change import ChangedFile

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + random.Random(0).randbytes(2000)


def noise(length, seed=0, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def private_key(joint="\n"):
    lines = [noise(64, seed) for seed in range(12)]
    return joint.join(["-----BEGIN RSA PRIVATE" + " KEY-----", *lines, "q7Zk2w==", "-----END RSA PRIVATE KEY-----"])


def module(functions, name="step"):
    return "".join(f"def {name}_{n}(x):\n    y = x + {n}\n    return y * {n}\n\n\n" for n in range(functions))


def notebook(code, plot=""):
    output = {"output_type": "display_data", "data": {"image/png": plot}}
    cell = {"cell_type": "code", "metadata": {}, "outputs": [output], "source": code.splitlines(keepends=True)}
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ["Rates"]}, cell], "nbformat": 4}, indent=1)


def edited(data, chance, names):
    """A copy of JSON data with one value changed or added, the keys that lead to it, and a word that it holds."""
    data, mark = json.loads(json.dumps(data)), f"zq{chance.randrange(1000)}"
    holder, keys = data, []
    while True:
        present = list(holder) if isinstance(holder, dict) else range(len(holder))
        is_new = isinstance(holder, dict) and (not present or chance.random() < 0.2)
        keys.append(key := chance.choice(names if is_new else present))
        if is_new or not (holder[key] and isinstance(holder[key], dict | list)):
            break
        holder = holder[key]
    old = "" if is_new else holder[key]
    holder[key] = chance.choice([f"{old}({mark}/../b", f"git:{mark}", [f"git:{mark}"], {"run": f"git:{mark}"}])
    return data, keys, mark


TOKEN = "ghp_" + noise(36)


def commentable(change, path, side, start, end):
    file = change.by_path.get(path)
    return file and ChangedFile(**vars(file), comment_ranges=file.comment_ranges).commentable(side, start, end)
