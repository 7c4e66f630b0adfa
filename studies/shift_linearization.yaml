name: shift_linearization
description: >
  Lemmas 4.2 and 4.3. As n = d grows, does each kernel approach a linear one, on the training inputs
  and between them and shifted test points? For Gaussian inputs the proofs give n^(-1/2), up to
  logarithms. Lemma 4.3 is tried with Table 2 corrected, and as printed, where it fails.
experiment: linearization
grid:
  n: [50, 100, 200, 400, 800]
  alpha: [0, 1]
  h: 1
  kernel: [polynomial, exponential, gaussian]
  seed: {count: 10}
  n_test: 500
derive:
  d: n
labels:
  n: n = d
  alpha: $\alpha$
  matrix_error: Lemma 4.2
  vector_error: Lemma 4.3, corrected
  vector_error_printed: Lemma 4.3, as printed
expect:
  - {name: Lemma 4.2, rate: matrix_error, along: n, exponent: -0.5, side: at_most}
  - {name: Lemma 4.3 corrected, rate: vector_error, along: n, exponent: -0.5, side: at_most}
  - {name: Lemma 4.3 as printed, rate: vector_error_printed, along: n, exponent: -0.5, side: at_most}
figures:
  - name: errors
    x: n
    y: [matrix_error, vector_error, vector_error_printed]
    col: kernel
    row: alpha
    log: xy
    ylabel: error
    slopes: false
