"""A zip file for referees: a study, its code and data, its cube and its report."""
