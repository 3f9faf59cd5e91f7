"""Guesses counts of tokens from sizes and times, since a tokenizer is slow and may need a download."""

import re

BYTES_A_TOKEN = 4
ATTACHMENT_TOKENS = 1000
UNSEEN_TOKENS_A_SECOND = 50
USUAL_WAIT_S = 1.0

# An inline file has no spaces, so no prompt can pass for one.
_INLINE_FILE = re.compile(rb'"(?:url|image_url|data|file_data)":\s*+"(?:data:[\w/+.-]++;base64,)?+[\w+/=\\-]{256,}+"')
_ATTACHMENT = re.compile(
    rb'"(?:type":\s*+"(?:image|image_url|input_image|input_audio|file|input_file|document|video_url)"'
    rb'|(?:inline_?[dD]ata|file_?[dD]ata)":\s*+\{)'
)


def input_tokens(json: bytes) -> int:
    """Of the JSON of a prompt, its tools and its attachments."""
    attachments = len(_ATTACHMENT.findall(json))
    text = _INLINE_FILE.sub(b"", json) if attachments else json
    return tokens_in(text_bytes(text)) + attachments * ATTACHMENT_TOKENS


def text_bytes(json: bytes) -> int:
    """An escaped character counts as the three bytes that most of them take in UTF-8."""
    return len(json) - 3 * json.count(b"\\u")


def tokens_in(size: int) -> int:
    return -(-size // BYTES_A_TOKEN)


def unseen_tokens(silence_s: float) -> int:
    """What a model writes, or thinks, in one spell of sending nothing."""
    return int(max(0.0, silence_s - USUAL_WAIT_S) * UNSEEN_TOKENS_A_SECOND)
