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


TOKEN = "ghp_" + noise(36)


def commentable(change, path, side, start, end):
    file = change.by_path.get(path)
    return file and ChangedFile(**vars(file), comment_ranges=file.comment_ranges).commentable(side, start, end)
