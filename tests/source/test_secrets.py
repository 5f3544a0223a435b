import json
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.source.secrets import mask
from tests.source.samples import TOKEN, noise, private_key

ISSUED = [
    TOKEN,
    "github_pat_" + noise(22) + "_" + noise(59),
    "ghs_1234_" + ".".join(noise(40, seed) for seed in range(3)),
    "AKIA" + noise(16, alphabet=string.ascii_uppercase),
    "sk-ant-api03-" + noise(90),
    "sk-proj-" + noise(120),
    "sk_live_" + noise(24),
    "xoxb-" + "2847561930-" + noise(24),
    "glpat-" + noise(20),
    "AIza" + noise(35),
    ".".join(["eyJ" + noise(20), "eyJ" + noise(40), noise(43)]),
]


@given(st.text(), st.sampled_from(ISSUED), st.sampled_from(" '\"=\n"), st.text())
def test_a_credential_is_hidden_wherever_it_stands(before, secret, edge, after):
    text = before + edge + secret + edge + after
    masked = mask(text)
    assert secret[-16:] not in masked
    assert masked.count("\n") == text.count("\n")
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "form", ["postgres://app:{}@db/shop", "Authorization: Bearer {}", 'apiKey: "{}"', "AWS_SECRET_ACCESS_KEY={}\r\n"]
)
def test_a_value_is_hidden_for_where_it_stands(form):
    before, after = form.split("{}")
    masked = mask(form.format(noise(40)))
    assert noise(40)[:8] not in masked and masked.startswith(before) and masked.endswith("]" + after)


@pytest.mark.parametrize(
    "key",
    [
        private_key(),
        private_key("\r\n    "),
        json.dumps(private_key()),
        private_key('\\n" +\n  "'),
        private_key(" "),
        private_key()[:400],
    ],
)
def test_a_private_key_is_hidden_however_it_is_written(key):
    masked = mask(f"before\n{key}\nafter")
    assert not any(line[:8] in masked for line in private_key().split("\n")[1:-1])
    assert masked.count("\n") == key.count("\n") + 2 and masked.endswith("\nafter")


@pytest.mark.parametrize(
    "code",
    [
        "token = self.refresh_access_token_v2()",
        'password = "correct_password_field_name"',
        "secret: ${{ secrets.DEPLOY_KEY_2 }}",
        'url = f"postgres://{user}:{password}@{host}"',
        "redis://user:password@localhost",
        "task-" + noise(40),
        noise(64, alphabet="0123456789abcdef"),
        'HEAD = "-----BEGIN PRIVATE KEY-----"\nrun(evil)\nTAIL = "-----END PRIVATE KEY-----"',
    ],
)
def test_code_is_left_alone(code):
    assert mask(code) == code
