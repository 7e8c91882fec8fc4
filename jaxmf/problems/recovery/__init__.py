"""`recover`: a sparse signal from linear measurements, with nothing to tune."""

from jaxmf.problems.recovery.cascade import RecoveryWarning, recover, recover_from
from jaxmf.problems.recovery.result import Recovery

__all__ = ["Recovery", "RecoveryWarning", "recover", "recover_from"]
