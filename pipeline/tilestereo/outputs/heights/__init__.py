"""Work on a surface model's heights: sampling, registration, scores and shading."""
