"""An independent Python reference for Decisor, and the writer of its random-weight packages.

`manifest`, `weight_files`, `json_files`, `questions` and `sample_requests` need only the standard library.
The other modules need the packages in bench/requirements.txt; `make_formats` and the `convert_` modules, those in
requirements.txt here.
"""
