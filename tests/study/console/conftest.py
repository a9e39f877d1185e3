import pytest
from streamlit.components.v2.component_manager import BidiComponentManager


@pytest.fixture(autouse=True)
def skip_component_discovery(monkeypatch):
    """Each AppTest would read the metadata of every installed package, and the console has no custom component."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", lambda *args, **options: None)
