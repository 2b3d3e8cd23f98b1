"""PythonQt's rules, enforced on PySide6 objects through their meta-objects.

Where PythonQt only warns or does nothing (a misspelt signal, a numpy number in a property), this raises.
"""

import enum
import inspect

import numpy as np
import shiboken6
from PySide6.QtCore import QMetaMethod, QObject
from PySide6.QtWidgets import QLayout


def wrap(value):
    if isinstance(value, list | tuple):
        return tuple(wrap(item) for item in value)
    return Wrapped(value) if isinstance(value, shiboken6.Object) else value


def unwrap(value):
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if isinstance(value, np.generic):
        raise TypeError(f"PythonQt does not convert {type(value).__name__}: pass a plain Python value")
    return object.__getattribute__(value, "_target") if isinstance(value, Wrapped | WrappedClass) else value


def _wrap_callable(function):
    # PythonQt takes no keyword arguments.
    return lambda *arguments: wrap(function(*unwrap(arguments)))


def _find_property(target, name):
    # QTimer's static method of this name hides its property.
    if not isinstance(target, QObject) or name == "singleShot":
        return None
    meta = target.metaObject()
    index = meta.indexOfProperty("objectName" if name == "name" else name)
    return meta.property(index) if index >= 0 else None


def _list_signals(target):
    """The signal signatures of a QObject, as C++ spells them."""
    meta = target.metaObject()
    methods = (meta.method(index) for index in range(meta.methodCount()))
    return {
        bytes(method.methodSignature().data()).decode().replace("PyObject", "vtkMRMLNode*")
        for method in methods
        if method.methodType() == QMetaMethod.Signal
    }


def connect(target, signature, slot):
    if signature not in _list_signals(target):
        raise AttributeError(f"{type(target).__name__} has no signal {signature}")
    name, _, types = signature.rstrip(")").partition("(")
    count = len(types.split(",")) if types else 0
    # PythonQt drops surplus arguments for plain functions and methods only.
    if inspect.isfunction(slot) or inspect.ismethod(slot):
        code = slot.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = min(count, code.co_argcount - inspect.ismethod(slot))
    # PySide picks the overload by the receiver's own argument count.
    receivers = (lambda: slot(), lambda first: slot(wrap(first)), lambda a, b: slot(wrap(a), wrap(b)))
    getattr(target, name).connect(receivers[count])
    return True


class Wrapped:
    """A Qt object as PythonQt shows it: properties are values, and no attribute can be added."""

    __slots__ = ("_target",)

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = self._target
        if (found := _find_property(target, name)) is not None:
            return wrap(found.read(target))
        if name == "connect":
            return lambda signature, slot: connect(target, signature, slot)
        if name == "exec_":
            return _wrap_callable(target.exec)
        # Python sees only the slots and invokable methods of Slicer's and CTK's own classes.
        if name.startswith("_") or name in getattr(target, "NOT_WRAPPED", ()):
            raise AttributeError(f"{type(target).__name__} has no attribute named {name!r}")
        member = getattr(target, name)
        if type(member).__name__ == "SignalInstance":
            return _wrap_callable(member.emit)
        return _wrap_callable(member)

    def __setattr__(self, name, value):
        target = self._target
        found = _find_property(target, name)
        if found is None or not found.isWritable():
            raise AttributeError(f"{type(target).__name__} has no writable property {name!r}")
        expected = {"bool": bool, "int": int, "double": float, "QString": str}.get(found.typeName(), object)
        if not isinstance(unwrap(value), expected) or not found.write(target, unwrap(value)):
            raise TypeError(f"{name} is a {found.typeName()} and cannot take {value!r}")

    def __bool__(self):
        return not isinstance(self._target, QLayout) or self._target.count() > 0

    def __eq__(self, other):
        return self._target is unwrap(other)

    def __hash__(self):
        return id(self._target)


class WrappedClass:
    """A Qt class: its constructor, static methods and enum values."""

    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments):
        return wrap(self._target(*unwrap(arguments)))

    def __getattr__(self, name):
        member = getattr(self._target, name)
        return member if isinstance(member, enum.Enum) else _wrap_callable(member)
