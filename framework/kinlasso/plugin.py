"""All that a plugin needs. The built-ins import nothing else from the framework."""

# ruff: noqa: F403
from kinlasso._public.effects import *
from kinlasso._public.evaluate import *
from kinlasso._public.family import *
from kinlasso._public.model import *
from kinlasso._public.schema import *
from kinlasso._public.search import *
from kinlasso._public.summaries import *

globals()["__all__"] = sorted(name for name in dir() if not name.startswith("_"))
