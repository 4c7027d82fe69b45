"""The accuracy study: kinlasso beside the baselines that users would try, on real data."""
