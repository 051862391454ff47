"""Pieces of HTML. They know nothing of Streamlit, so the offline report shares them."""
