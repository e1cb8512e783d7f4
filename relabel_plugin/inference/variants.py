"""Finding the further mentions of a document's names: acronyms, short forms and spellings."""

from collections.abc import Container, Iterator, Set
from itertools import compress, count, islice

from relabel_plugin.inference.mentions import TokenizedSentence, TokenMention
from relabel_plugin.kb.linker import Linker
from relabel_plugin.text import names
from relabel_plugin.text.language import get_stop_words
from relabel_plugin.text.names import PersonName
from relabel_plugin.text.spans import Span

Sentences = list[TokenizedSentence]

_MAX_ACRONYM_TOKENS, _MAX_EXPANSION_TOKENS = 5, 20
_MIN_PROPAGATED_LENGTH = 2
_NAME_ENDS = ",'\u2019"  # folding drops them, but `Quill's` is not `Quills`


def resolve_acronyms(sentences: Sentences, linker: Linker) -> dict[str, str]:
    """Apply the definitions in the text, and return each entity's full name by its acronym.

    An acronym means what its first definition says, whatever the table has under that name.
    """
    definitions: dict[str, str] = {}
    redefined: dict[str, bool] = {}  # by acronym: whether it is an entity
    for sentence in sentences:
        for short_span, long_span in _find_definitions(sentence) if sentence.mentions else ():
            acronym = sentence.get_name(*short_span)
            if acronym in redefined:
                continue
            short = next((m for m in sentence.mentions if (m.start, m.end) == short_span), None)
            long = _find_full_name(sentence, long_span, short, linker)
            if long is not None:
                definitions[acronym] = sentence.get_name(long.start, long.end)
                sentence.add_mentions([long, _copy_mention(long, *short_span)])
            if long is None or long.kb_ids or _has_other_meaning(acronym, short, linker):
                redefined[acronym] = long is not None
    for sentence in sentences if redefined else ():
        for mention in sentence.mentions[:]:
            is_entity = redefined.get(sentence.get_name(mention.start, mention.end))
            if is_entity:
                mention.kb_ids = mention.kb_types = ()
            elif is_entity is not None:
                sentence.mentions.remove(mention)
    return definitions


def add_listed_people(sentence: TokenizedSentence, keys: list[str], linker: Linker) -> None:
    """Add the table's people whose names have other initials or middle names here."""
    for start, end, person in _find_people(sentence, keys, linker.surnames, linker.language):
        if ids := linker.link_person(person):
            mention = TokenMention.from_ids(start, end, ids, linker.knowledge_base)
            mention.kb_ids = ()  # the document may have two people who fit this row
            sentence.add_mentions([mention])


def add_repeated_names(sentences: Sentences, all_keys: list[list[str]], linker: Linker) -> None:
    """Add the other occurrences of each name, in any spelling, and the short forms of people's.

    all_keys: the folded tokens of each sentence.
    """
    sources: dict[str, tuple[str, TokenMention]] = {}  # by folded name
    prefixes: set[str] = set()
    people: dict[str, dict[PersonName, TokenMention]] = {}  # by surname
    seen_names: set[str] = set()
    stop_words = get_stop_words(linker.language)
    for sentence, keys in zip(sentences, all_keys, strict=True):
        for mention in sentence.mentions:
            name = sentence.get_name(mention.start, mention.end)
            if mention.value is not None or name in seen_names:
                continue
            seen_names.add(name)
            start = mention.start + (keys[mention.start] == "the" and name.count(" ") > 1)
            key = ""
            for token_key in keys[start : mention.end]:
                prefixes.add(key := key + token_key)
            if (person := linker.parse_person(name, mention.type)) and person.given_names:
                people.setdefault(person.surname, {}).setdefault(person, mention)
            if len(key) >= _MIN_PROPAGATED_LENGTH and (key not in stop_words or name.isupper()):
                source = sentence.get_name(start, mention.end), mention
                is_inflected = (name[-1].islower() and name[1:].islower()) or names.is_acronym(name)
                for form in names.list_number_forms(key) if is_inflected else [key]:
                    sources.setdefault(form, source)
    prefixes.update(sources)
    prefixes.discard("")
    for sentence, keys in zip(sentences, all_keys, strict=True):
        if not prefixes.isdisjoint(keys):
            sentence.add_mentions(list(_find_names(sentence, keys, prefixes, sources)))
        for start, end, person in _find_people(sentence, keys, people.keys(), linker.language):
            if source_mention := _find_namesake(person, people[person.surname]):
                sentence.add_mentions([_copy_mention(source_mention, start, end)])


def _find_definitions(sentence: TokenizedSentence) -> Iterator[tuple[Span, Span]]:
    """The acronym and its expansion, in `Full Name (FN)` and in `FN (Full Name)`."""
    tokens, index = sentence.tokens, 0
    for _ in range(tokens.count("(") - (tokens[0] == "(")):
        index = tokens.index("(", index + 1)
        inner = tokens[index + 1 : index + 2 + _MAX_EXPANSION_TOKENS]
        length = next((i for i, token in enumerate(inner) if token in (")", ";", ",")), 0)
        inner_span = index + 1, index + 1 + length
        if 0 < length <= _MAX_ACRONYM_TOKENS:
            acronym, first = sentence.get_name(*inner_span), max(index - _MAX_EXPANSION_TOKENS, 0)
            start = names.find_expansion(acronym, tokens[first:index])
            if start is not None and " " not in acronym:
                yield inner_span, (first + start, index)
                continue
        acronym = tokens[index - 1]
        if length > 1 and acronym.isupper() and names.find_expansion(acronym, inner[:length]) == 0:
            yield (index - 1, index), inner_span


def _find_full_name(
    sentence: TokenizedSentence, span: Span, short: TokenMention | None, linker: Linker
) -> TokenMention | None:
    """The mention that an acronym's expansion is, or becomes."""
    start, end = span
    last = next((m for m in sentence.mentions if m.start < end <= m.end), None)
    if last is not None and last.start <= start:
        return last if last.end == end and last.value is None else None
    name = sentence.get_name(start, end)
    if last is not None and last.predicted_type and last.value is None and last.end == end:
        return _copy_mention(last, start, end)  # the model has missed a modifier
    if short is None:
        return None
    if short.kb_ids and (ids := linker.link_name(name, short.type)):
        return TokenMention.from_ids(start, end, ids, linker.knowledge_base)
    if _has_other_meaning(sentence.get_name(short.start, short.end), short, linker):
        return None
    return _copy_mention(short, start, end) if short.kb_ids or name[0].isupper() else None


def _has_other_meaning(acronym: str, short: TokenMention | None, linker: Linker) -> bool:
    return short is not None and linker.has_expansion(acronym, short.kb_ids)


def _find_names(
    sentence: TokenizedSentence,
    keys: list[str],
    prefixes: Container[str],
    sources: dict[str, tuple[str, TokenMention]],
) -> Iterator[TokenMention]:
    ends = {mention.start: mention.end for mention in sentence.mentions}
    for start in compress(count(), map(prefixes.__contains__, keys)):
        key, end = keys[start], start + 1
        while True:
            if key in sources and keys[end - 1] and end > ends.get(start, 0):
                name, source = sources[key]
                if _is_same_name(sentence, start, end, name):
                    yield _copy_mention(source, start, end)
            if end == len(keys) or sentence.tokens[end][0] in _NAME_ENDS:
                break
            key, end = key + keys[end], end + 1
            if key not in prefixes:
                break


def _is_same_name(sentence: TokenizedSentence, start: int, end: int, name: str) -> bool:
    """Whether a span that equals `name` when folded is a name, as opposed to a common word."""
    text = sentence.get_name(start, end)
    if names.is_acronym(name):
        return text.replace(".", "").rstrip("s") == name.replace(".", "").rstrip("s")
    if name[0].isupper() and not text[0].isupper():
        return False
    if names.is_acronym(text) and not names.is_acronym(name):
        return False
    return not name[0].isupper() or not _continues_name(sentence.tokens, start, end)


def _continues_name(tokens: list[str], start: int, end: int) -> bool:
    """Whether a capitalized word adjoins the span, as in `New York` and `Quill Street`."""
    before = tokens[start - 1] if start > 1 else ""
    if before.istitle() and before.lower().rstrip(".") not in names.TITLES:
        return True
    return end < len(tokens) and tokens[end].istitle()


def _find_people(
    sentence: TokenizedSentence, keys: list[str], surnames: Set[str], language: str
) -> Iterator[tuple[int, int, PersonName]]:
    """Each run of capitalized words that ends in one of `surnames`, without its titles."""
    if not surnames or surnames.isdisjoint(keys):
        return
    tokens = sentence.tokens
    long_names = (range(m.start, m.end) for m in sentence.mentions if m.end - m.start > 1)
    covered = {index for indices in long_names for index in indices}
    for end in compress(count(1), map(surnames.__contains__, keys)):
        is_continued = end < len(tokens) and tokens[end].istitle()
        if end - 1 in covered or is_continued or not tokens[end - 1][0].isupper():
            continue
        start = end - 1
        while start > max(end - names.MAX_PERSON_WORDS, 0) and _is_given_name(tokens, start - 1):
            start -= 1
        # The first word of a sentence is capitalized anyway.
        is_function_word = (
            start == 0 and end > 1 and tokens[0][-1] != "." and keys[0] in get_stop_words(language)
        )
        if person := names.parse_person_name(" ".join(tokens[start + is_function_word : end])):
            yield start + is_function_word, end, person


def _is_given_name(tokens: list[str], index: int) -> bool:
    token = tokens[index]
    is_title = token.lower().rstrip(".") in names.TITLES
    return names.is_particle(token) or (token[0].isupper() and not is_title)


def _find_namesake(
    person: PersonName, people: dict[PersonName, TokenMention]
) -> TokenMention | None:
    namesakes = islice(people.items(), names.MAX_NAMESAKES)
    return next((mention for other, mention in namesakes if person.is_variant(other)), None)


def _copy_mention(source: TokenMention, start: int, end: int) -> TokenMention:
    """Without ids: grouping assigns them."""
    return TokenMention(start, end, source.type, source.score)
