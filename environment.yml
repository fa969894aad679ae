# conda env create -f environment.yml && conda activate icl && make book VENV=$CONDA_PREFIX
name: icl
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - make
  - pip
  - pip:
      - --constraint env/constraints.txt
      - --editable .[book,test]
