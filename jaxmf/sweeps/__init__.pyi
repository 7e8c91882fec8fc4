from .batch import Batch as Batch
from .config import Cell as Cell
from .config import Config as Config
from .config import Plan as Plan
from .parameter import Parameter as Parameter
from .problem import Problem as Problem
