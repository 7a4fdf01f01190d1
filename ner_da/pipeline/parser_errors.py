"""jsonargparse lists how a value failed each type that it might have had. A user needs the one cause."""

import re
from collections.abc import Iterable

from ner_da.errors import NerDaError, choices

_KINDS = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "str": "text",
    "list": "a list, as in [a, b]",
    "dict": "a mapping, as in {a: b}",
}


def unknown_option(name: str, known: Iterable[str]) -> NerDaError:
    """Offers the options of the nearest group that exists, such as a stage's."""
    paths = [option.split(".") for option in known]
    parts = name.split(".")
    depth = max(n for n in range(len(parts)) if any(path[:n] == parts[:n] and path[n:] for path in paths))
    names = dict.fromkeys(path[depth] for path in paths if path[:depth] == parts[:depth] and path[depth:])
    if parts[depth] in names:
        return NerDaError(f"--{name} is a group of options. Set each as --{name}.NAME VALUE.")
    if parts[:depth] == ["stages"]:
        return NerDaError(f"--{name}: the recipe has no stage {parts[1]!r}. {choices(parts[1], names)}")
    if elsewhere := [f"--{'.'.join(path)}" for path in paths if path[-1] == parts[-1] and not depth]:
        return NerDaError(f"Unknown option --{name}. Did you mean {' or '.join(elsewhere)}?")
    return NerDaError(f"Unknown option --{name}. {choices(parts[depth], names)}")


def first_cause(error: Exception) -> NerDaError:
    """From an error in building the Trainer's objects."""
    causes = re.findall(r"Problem with given class_path '[^']+':\s+(.+)", str(error))
    causes += re.findall(r"^ *- (?!Expected a|Not a valid|Does not validate)(.+)", str(error), re.MULTILINE)
    return NerDaError(f"The --trainer options cannot be used: {causes[0] if causes else error}")


def bad_value(message: str) -> NerDaError:
    """From the text of jsonargparse's error."""
    if missing := re.match(r"the following arguments are required: (\S.*)", message):
        return NerDaError(f"--{missing[1].replace(', ', ' and --')} must be given.")
    key = re.search(r'Parser key "([^"]+)"', message)
    option = f"--{key[1]}" if key else "An option"
    if "Unable to load config" in message:
        return NerDaError(f"{option} is a group of options. Set each as {option}.NAME VALUE.")
    if problems := re.findall(r"Problem with given class_path '([^']+)':\s+(.+)", message):
        return NerDaError(f"{option}: {problems[-1][0]} cannot be built: {problems[-1][1].rstrip('.')}.")
    if name := re.search(r"Expected a dot import path string: (.+)", message):
        return NerDaError(f"{option}: there is no class {name[1]!r}. Give its path in full, as MODULE.CLASS.")
    literals = ", ".join(re.findall(r"Expected a typing\.Literal\[(.+?)\]", message)).replace("'", "")
    kinds = [_KINDS[kind] for kind in re.findall(r"Expected an? <class '(\w+)'>", message) if kind in _KINDS]
    if literals:
        kinds.insert(0, f"one of {', '.join(dict.fromkeys(literals.split(', ')))}")
    if "instantiatable class" in message or "valid subclass" in message:
        kinds.insert(0, "a class, as in {class_path: MODULE.CLASS, init_args: {…}}")
    values = re.findall(r"(?:Given|Got) value: (.*)", message)
    if kinds and values:
        return NerDaError(
            f"{option} is {values[-1]!r:.200}, and must be {' or '.join(dict.fromkeys(kinds))}."
        )
    return NerDaError(f"{' '.join(message.split()):.400}. `ner-da fit --help` lists the options.")
