"""Statistical tables, whose layout has to be found before their shares can be read."""
