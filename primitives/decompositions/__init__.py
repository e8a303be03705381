"""Decompositions of matrices, and the functions that rest on them."""

from funcarr.primitives.decompositions.determinants import *
from funcarr.primitives.decompositions.eigen import *
from funcarr.primitives.decompositions.elimination import *
from funcarr.primitives.decompositions.matrix_functions import *
from funcarr.primitives.decompositions.orthogonal import *
from funcarr.primitives.decompositions.pseudoinverse import *
from funcarr.primitives.decompositions.reflections import *
from funcarr.primitives.decompositions.resolvent import *
from funcarr.primitives.decompositions.routines import *
from funcarr.primitives.decompositions.singular import *
from funcarr.primitives.decompositions.subsets import *
