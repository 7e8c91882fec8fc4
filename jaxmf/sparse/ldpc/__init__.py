"""Low-density parity-check codes. Every LLR is log P(0)/P(1), so a positive one favors the bit 0."""

from jaxmf.sparse.ldpc.channels import noise_at, transmit
from jaxmf.sparse.ldpc.code import Code
from jaxmf.sparse.ldpc.decoder import Decoded, decode
from jaxmf.sparse.ldpc.ensembles import coupled_code, irregular_code, regular_code
from jaxmf.sparse.ldpc.simulation import Point, error_rates
from jaxmf.sparse.ldpc.syndrome import Correction, decode_syndrome

__all__ = [
    "Code",
    "Correction",
    "Decoded",
    "Point",
    "coupled_code",
    "decode",
    "decode_syndrome",
    "error_rates",
    "irregular_code",
    "noise_at",
    "regular_code",
    "transmit",
]
