from .affinity import AffinityPropagation as AffinityPropagation
from .classifier import AMPClassifier as AMPClassifier
from .regressor import AMPRegressor as AMPRegressor
