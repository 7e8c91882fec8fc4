"""`recover`: a sparse signal from linear measurements, with nothing to tune."""

from jaxmf.problems.recovery.result import Recovery
from jaxmf.problems.recovery.search import RecoveryWarning, recover, recover_from

__all__ = ["Recovery", "RecoveryWarning", "recover", "recover_from"]
