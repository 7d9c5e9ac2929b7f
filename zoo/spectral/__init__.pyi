from .api import Eigenpairs as Eigenpairs
from .api import eigenpairs as eigenpairs
