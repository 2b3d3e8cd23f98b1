"""Errors whose message is one line for the user, and whose attributes are for programs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

PYTHON_OPTION = "the `{}` argument"
COMMAND_LINE_OPTION = "--{}"
LIST_OPTION = "a list's {} column"
"""Templates for the name of a parameter in each interface. See `ProstateSSMError.format_message`."""

_MAX_LISTED_CHOICES = 40


class ProstateSSMError(Exception):
    """Base of every error that the engine raises on purpose."""

    context = ""
    """Text that precedes the message, such as the path of the file. See `add_error_context`."""

    def format_message(self, option_template: str = PYTHON_OPTION, include_choices: bool = True) -> str:
        """Return the message for one interface.

        `option_template` formats the name of a parameter. With `include_choices=False`, the message
        omits names that were read from the input, which may identify a patient.
        """
        return self.context + super().__str__()

    def __str__(self) -> str:
        return self.format_message()


class InputError(ProstateSSMError, ValueError):
    """A file, image, contour or setting cannot be used."""


class OptionRequiredError(InputError):
    """The input is usable only if the caller sets `parameter`, to one of `choices` if there are any.

    `remedy` is the start of a sentence that the parameter's name completes, such as "Choose one with".
    """

    def __init__(self, cause: str, remedy: str, parameter: str, choices: Sequence[str] = ()) -> None:
        super().__init__(cause, remedy, parameter, choices)
        self.cause, self.remedy, self.parameter, self.choices = cause, remedy, parameter, tuple(choices)

    def format_message(self, option_template: str = PYTHON_OPTION, include_choices: bool = True) -> str:
        message = f"{self.context}{self.cause} {self.remedy} {option_template.format(self.parameter)}"
        if not (include_choices and self.choices):
            return f"{message}."
        ellipsis = "; ..." if len(self.choices) > _MAX_LISTED_CHOICES else ""
        return f"{message}: {'; '.join(self.choices[:_MAX_LISTED_CHOICES])}{ellipsis}."


class ArgumentTypeError(InputError, TypeError):
    """The argument for `parameter` has a type that the function does not take."""

    def __init__(self, parameter: str, expected: str, actual: type) -> None:
        super().__init__(parameter, expected, actual)
        self.parameter, self.expected, self.actual = parameter, expected, actual

    def format_message(self, option_template: str = PYTHON_OPTION, include_choices: bool = True) -> str:
        return f"The argument `{self.parameter}` must be {self.expected}, not {self.actual.__name__}."


class NoProstateError(InputError):
    """The image is not a scan in which the model can find a prostate."""


class PointError(InputError):
    """A landmark or point cannot be used; the message names it."""


class ModelError(InputError):
    """A model is damaged, too new, or made for another method or modality."""


class MissingPackageError(ProstateSSMError):
    """A Python package that the work needs is not installed. No input is at fault."""

    def __init__(self, package: str) -> None:
        super().__init__(package)
        self.package = package

    def format_message(self, option_template: str = PYTHON_OPTION, include_choices: bool = True) -> str:
        return f"This needs the Python package {self.package}, which is not installed."


@contextmanager
def add_error_context(context: str) -> Iterator[None]:
    """Prepend `context` to the message of an `InputError`, and keep the error's type and attributes."""
    try:
        yield
    except InputError as error:
        error.context = context + error.context
        raise


@contextmanager
def rename_error_parameter(parameter: str, new_name: str) -> Iterator[None]:
    """Make an `OptionRequiredError` about `parameter` name the caller's own parameter, `new_name`."""
    try:
        yield
    except OptionRequiredError as error:
        if error.parameter == parameter:
            error.parameter = new_name
        raise
