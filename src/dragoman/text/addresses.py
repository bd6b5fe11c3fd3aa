"""Detects and masks e-mail addresses, including those that tokenisation or obfuscation has split with spaces."""

import re

# A symbol, so that remove_punctuation and remove_digits keep it.
ADDRESS_MASK = "✉"

LETTER = "[0-9A-Za-zÀ-ÖØ-öø-ɏΑ-ωЀ-ӿ]"
LOCAL_PART = rf"(?:{LETTER}|[_%+-]){{1,64}}+"
DOMAIN_LABEL = rf"{LETTER}{{1,63}}+(?:(?:-| - ){LETTER}{{1,63}}+){{0,5}}"
AT_SIGN = r"(?: ?[@＠] ?| ?[(\[{] ?(?i:at|@) ?[)\]}] ?)"
SPELLED_DOT = r"(?i: ?[(\[{] ?dot ?[)\]}] ?| dot )"
DOT = rf"(?: ?\. ?|{SPELLED_DOT})"
WORD_START = rf"(?<!{LETTER})"
COMPACT_DOMAIN = rf"{DOMAIN_LABEL}(?:\.{DOMAIN_LABEL}){{0,8}}\.(?:[A-Za-z]{{2,24}}|[а-я]{{2,8}})"
COMPACT_PATTERN = rf"{LOCAL_PART}(?:[.']{LOCAL_PART}){{0,8}}@{COMPACT_DOMAIN}"

# With spaces allowed, only a plausible top-level domain distinguishes an address from
# "Meet me @ noon. We can talk".
SHORT_WORDS = "am|an|as|at|be|by|da|do|du|el|er|es|go|he|if|il|im|in|is|it|ja|je|la|le|me|my|no|oh|ok|on|so|to|um|we"
NEXT_SENTENCE = rf"(?<=\. )(?:{SHORT_WORDS}),? [a-z]"
TOP_LEVEL_DOMAIN = rf"(?i:com|org|net|edu|gov|mil|info|biz|int|(?!{NEXT_SENTENCE})[a-z]{{2}})(?![a-zß-ÿ])"
SECOND_LEVEL_SUFFIX = rf"(?i:(?:co|ac|nic|res|com|org|net|edu|gov){DOT}[a-z]{{2}})(?![a-zß-ÿ])"
# At most one word may precede ". ", because that may also be the end of a sentence.
SPACED_LOCAL_PART = rf"(?:{LOCAL_PART} ?\. )?(?:{LOCAL_PART}(?:\.|{SPELLED_DOT}| [-_] )){{0,3}}{LOCAL_PART}"
SPACED_PATTERN = (
    rf"{SPACED_LOCAL_PART}{AT_SIGN}(?:{DOMAIN_LABEL}{DOT}){{1,5}}(?:{SECOND_LEVEL_SUFFIX}|{TOP_LEVEL_DOMAIN})"
)

COMPACT_ADDRESS = re.compile(f"{WORD_START}({COMPACT_PATTERN})")
SPACED_ADDRESS = re.compile(f"({ADDRESS_MASK}|{WORD_START}{SPACED_PATTERN})")  # also matches an existing mask
# The patterns above are slow, and this one rules out nearly all sentences.
ADDRESS_PREFILTER = r"[@＠]|[(\[{] ?[Aa][Tt] ?[)\]}]"


def mask_addresses(text: str) -> str:
    """Replace each e-mail address with ADDRESS_MASK."""
    if re.search(ADDRESS_PREFILTER, text):
        return SPACED_ADDRESS.sub(ADDRESS_MASK, COMPACT_ADDRESS.sub(ADDRESS_MASK, text))
    return text


def mask_raw_addresses(text: str) -> str:
    """Apply `mask_addresses` to text whose HTML entities have not been decoded."""
    return mask_addresses(re.sub("(?i)&(?:#0*64|#x0*40|commat);", "@", text))
