from . import ldpc as ldpc
from . import rules as rules
from .decimation import Schedule as Schedule
from .formula import Formula as Formula
from .mean_field import weiss as weiss
from .reinforcement import Reinforced as Reinforced
from .steering import Steerable as Steerable
from .surveys import survey_propagation as survey_propagation
