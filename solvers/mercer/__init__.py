"""Gaussian kernel ridge regression in a few dimensions, at λ far below rounding.

Once λ is below about e⁻³⁶, K + nλI rounds to K. So K is never formed. On the box that holds the
data, the kernel is expanded as Σ Dₖ² φₖ(x) φₖ(x′), where the φₖ are well conditioned and the Dₖ,
which fall faster than exponentially, are known in logarithms. The fit is then least squares on the
M functions that λ does not suppress, with the penalty Σ (λ/Dₖ²) cₖ². Rows stream through, so the
time is linear in n and the memory is O(M²).

`error` comes from a second fit, on a slightly wider box and fewer functions, which shares no
rounding with the first. It holds everywhere in the box. Outside it, `predict` compares the two
fits again, adds functions if they disagree, and warns if they still do.

Limits, each refused or shown in `error`:

- The length scale must be at least a tenth of the data's range in every column.
- M must be at most 10,000. At ℓ = range/5 and log λ = −30 it is 30 in d = 1 and 650 in d = 2.
  In d = 3 it is already 6,800 at log λ = −15, so there the method suits wider kernels only.
- Near interpolation (M above n, or wide gaps in the data) the true fit is huge and digits are lost.
"""
