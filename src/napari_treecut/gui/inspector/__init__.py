"""The Tree inspector: models that know no toolkit, and the views that draw them."""
