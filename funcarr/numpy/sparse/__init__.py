"""What `@` needs of sparse matrices. `funcarr.sparse.arrays` has the classes that users see."""

from funcarr.numpy.sparse.matrix import SparseMatrix, as_sparse, is_sparse, sparse_matmul

__all__ = ["SparseMatrix", "as_sparse", "is_sparse", "sparse_matmul"]
