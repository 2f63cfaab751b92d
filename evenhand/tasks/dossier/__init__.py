"""Write a study's dossier. `evenhand.dossier` computes, words and verifies what follows from its evidence."""
