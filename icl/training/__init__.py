"""Training EPR and CEIL on the preferences of a language model, the teacher."""
