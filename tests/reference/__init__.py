"""An independent Python reference for Decisor, and the writer of its random-weight packages.

`manifest`, `weight_files`, `json_files`, `quantized`, `questions` and `sample_requests` need only the standard library.
The other modules need the packages in bench/requirements.txt; `make_formats`, `make_quantized_answers` and the
`convert_` modules, those in requirements.txt here.
"""
