"""One sparse Cholesky factor, as a tree of dense blocks. It knows nothing of terms or likelihoods."""
