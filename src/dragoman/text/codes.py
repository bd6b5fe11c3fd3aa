"""Patterns for the parts of a text that are not language: URLs, format fields, markup, paths and layout."""

import re

import regex

from dragoman.text.addresses import ADDRESS_MASK

# Unicode noncharacters, which are reserved for internal use. A sentence with more spans cycles through them.
PLACEHOLDER_TOKENS = "\ufdd0\ufdd1\ufdd2\ufdd3"
UNNUMBERED_PLACEHOLDER = PLACEHOLDER_TOKENS[0]  # replaces every span until they are numbered
PLACEHOLDER = re.compile(f"[{PLACEHOLDER_TOKENS}{ADDRESS_MASK}]")

URL_CHARACTER = r"[^\s<>\"“”„«»()\u3000-\u9fff\uff00-\uffef।]"
# Chinese counts as part of a URL only after a delimiter, since the sentence may continue without a space.
URL_PART = rf"(?!&[lg]t;|&quot;){URL_CHARACTER}|\({URL_CHARACTER}{{0,200}}\)|(?<=[/=#_])[\u3040-\u9fff]++"
URL_START = r"(?i:(?<![a-z0-9+])(?:[a-z][a-z0-9+]{1,15}://|mailto:)|https?://|(?<![a-z0-9@.])www\.)"
URL = rf"{URL_START}(?:{URL_PART})+(?<![.,;:!?'’…\]])"

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,60}"
WORD_START = r"(?<![\p{Latin}\p{Cyrillic}\p{Greek}\d_@./\\-])"
WORD_END = r"(?![\p{Latin}\d_@])"
# The lookarounds exclude percentages, such as "5 %ige".
PERCENT_SIGN = r"(?<!\d)(?!(?<=\d )%[a-z]{2})%"
PRINTF_FORMAT = r"[-+#'_]{0,3}(?:\*|\d{0,3})(?:\.(?:\*|\d{1,3}))?(?:<PRI\w{1,12}>|(?:hh?|ll?|[zjtL])?[A-Za-z@])"
# A template's statements and a terminal's colour codes depend on their order too.
STATEMENT = r"\{%.{1,500}?%\}|<%.{1,500}?%>|\x1b\[[0-9;]{0,30}m"
POSITIONAL_FIELD = rf"{STATEMENT}|{PERCENT_SIGN}{PRINTF_FORMAT}|\{{(?:[:!][^{{}}]{{0,60}})?\}}"
NAMED_FIELD = "|".join(
    [
        "%%",
        rf"{PERCENT_SIGN}(?:\d{{1,2}}\$|\(\w{{1,60}}\)){PRINTF_FORMAT}",
        # The lookaheads leave "%Y%m", "%s_%s" and "%1d" to POSITIONAL_FIELD, and "%50" is a Turkish percentage.
        rf"%(?!{PRINTF_FORMAT}_?%){NAME}%(?![A-Za-z]\b)|%[A-Z][A-Z0-9_]{{2,60}}|%[1-9](?!\d|{PRINTF_FORMAT})",
        rf"\$\({NAME}\)|\${NAME}\$|\${NAME}|\$[1-9](?![.,]?\d)",
        r"\{\{(?:[^{}]|\{[^{}]{0,200}\}){0,500}+\}\}|\{#[^{}]{1,500}#\}",
        r"(?:[$%]|(?=\{[^:!}%]))\{(?:[^{}\s]{0,60}|\w{0,60}[:,][^{}]{0,60})\}",
    ]
)
PATH_PART = r"[\p{LC}\p{M}0-9_.+-]{0,100}[\p{LC}\p{M}0-9_]"
FILE_EXTENSIONS = "conf|cfg|ini|json|ya?ml|toml|xml|html?|css|js|py|sh|txt|md|csv|tsv|pdf|docx?|xlsx?|png|jpe?g|svg|zip"
IDENTIFIER = "|".join(
    [
        r"`[^`\n]{1,1000}+(?<! )`(?![A-Za-z0-9])|\\[nrt]|\d{20,}",  # some programs quote `like this'
        rf"(?<![)\]}}@] ?){WORD_START}[A-Za-z0-9-]{{1,60}}(?:\.[a-z0-9-]{{1,60}}){{0,5}}\.(?:com|org|net|edu|gov|io)"
        rf"(?:/{URL_CHARACTER}*\w)?{WORD_END}",  # a domain, unless it ends a disguised e-mail address
        rf"{WORD_START}--[A-Za-z][A-Za-z0-9-]{{0,60}}(?<!-){WORD_END}",
        rf"(?<![^\s(\[|\"'])-[A-Za-z]{WORD_END}",
        rf"(?<![^\s(\[=\"'„“«»‘,\p{{Han}}\u3000-\u30ff\uff00-\uffef])(?:~|\.\.?)?(?:/{PATH_PART}){{1,30}}/?{WORD_END}",
        # A product code has a capital and a digit, and no word of four letters.
        rf"{WORD_START}(?=[\d-]{{0,40}}[A-Z])(?=[A-Z-]{{0,40}}\d)(?![A-Z\d-]{{0,40}}[A-Z]{{4}})(?!\d+[A-Z]{{1,2}}\b(?!-\d))"
        rf"[A-Z\d]{{1,20}}(?:-[A-Z\d]{{1,20}}){{0,8}}(?!-?[\p{{Latin}}\d_@])",
        rf"{WORD_START}[A-Za-z]:\\(?:{PATH_PART}(?: \(?{PATH_PART}\)?){{0,2}}\\){{0,30}}{PATH_PART}",
        rf"{WORD_START}(?:{PATH_PART}/){{1,30}}{PATH_PART}\.[a-z]{{1,5}}{WORD_END}",
        rf"{WORD_START}{PATH_PART}\.(?:{FILE_EXTENSIONS}){WORD_END}",
        rf"{WORD_START}[A-Za-z][A-Za-z0-9]{{0,60}}(?:(?:__?|::)[A-Za-z0-9]{{1,60}}){{1,20}}{WORD_END}(?!\S{{0,64}}@)",
        rf"{WORD_START}__[a-z][a-z0-9_]{{0,60}}__{WORD_END}",
    ]
)

TAG_CONTENT = r"(?P<slash>/?)(?P<name>[A-Za-z][\w:.-]{0,60})"
# Without a value, only HTML's own attributes distinguish a tag from a phrase in angle brackets.
BOOLEAN_ATTRIBUTE = "async|autofocus|autoplay|checked|controls|defer|disabled|download|hidden|open|readonly|required"
ATTRIBUTES = rf"""(?:\s[^<>="']{{1,200}}=(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+|(?:\s(?:{BOOLEAN_ATTRIBUTE}))+)?"""
TAG = rf"<{TAG_CONTENT}{ATTRIBUTES}\s*/?>|<!--[^<>]*-->|&lt;{TAG_CONTENT}(?:\s[^<>]{{0,200}}?)?/?&gt;"
# Decoding these would make escaped text live. Other entities are letters and punctuation, which the model needs.
MARKUP_ENTITY = r"&(?:amp;)++(?:#?\w{1,31};)?|&(?i:lt|gt|amp|#0*(?:38|60|62)|#x0*(?:26|3c|3e));"
BLOCK_TAG_NAME = re.compile(r"(?i:br|hr|p|div|li|[uo]l|t[dhr]|table|h[1-6])")

# Emoji and signs such as ®, which no language translates. The degree sign is a unit.
PICTOGRAPH = r"(?:(?=[^°\ufffd])(?=[\p{So}\p{Extended_Pictographic}]|[\d#*]\ufe0f?\u20e3)\X)++"
# A line break after a long line, and before a lower-case letter, only wraps a sentence.
WRAP = r"(?<=[^\n]{40}[\p{L},]) ?\r?\n *+(?=\p{Ll})"
EDGE = r"[\s\u200e\u200f\u202a-\u202e\u2066-\u2069]"  # whitespace and direction marks
RULE = r" ?(?:\.{5,}+|-{4,}+|={4,}+|\*{4,}+|_{4,}+|[!?]{4,}+) ?"
LAYOUT = rf"^{EDGE}++|(?<!{EDGE}){EDGE}++\Z|(?<!\s)(?=\s*?[\t-\r\x85\u2028\u2029]|\s{{3}})\s++|{RULE}"

# The name of the group that matches is the span's kind.
CODE = regex.compile(
    f"(?P<wrap>{WRAP})|(?P<layout>{LAYOUT})|(?P<tag>{TAG})"
    f"|(?P<code>{URL}|{NAMED_FIELD}|{IDENTIFIER}|{MARKUP_ENTITY}|{PLACEHOLDER.pattern})"
    f"|(?P<positional>{POSITIONAL_FIELD})|(?P<pictograph>{PICTOGRAPH})"
)
# Fast, and rules out most sentences. It also matches the text of an e-mail address.
CODE_PREFILTER = re.compile(
    r"[^\w ,.;:!?'\"„“”’«»，。！？、।-]|_|::|[.!?]{4}|\d{20}|\w\.\w|[A-Z]-?\d|\d-?[A-Z]|(?<!\w)-[\w-]|--|^ | $|   "
)
# What would break a program or a page if a model invented it.
FIELD = regex.compile(f"{NAMED_FIELD}|{POSITIONAL_FIELD}")
WHOLE_TAG = regex.compile(TAG)
