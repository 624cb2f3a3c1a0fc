import openpyxl
import pytest

from radiofix.db.connections import opened
from radiofix.errors import InputError
from radiofix.flows.ingest.device_commands import import_devices
from radiofix.flows.readers.device_lists import read_device_list
from radiofix.store.sites import Site, create_site
from radiofix.store.whereabouts.details import read_details
from radiofix.types.whereabouts.devices import Details, DetailsChange

PUMP = {"007": DetailsChange("Pump 12", "pump", {"Owner": "Ward 3, east"})}


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return tmp_path / "list.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        'device,name,type,Owner\n007,Pump 12,pump,"Ward 3, east"',
        'device,name,type,Owner\n---,---,---,---\n\u200e007,Pump 12,pump,"Ward 3, east"\nTotal,,,1',
        "\ufeffList, May\r\n\r\nOwner; Device Name ;TYPE;Tag ID;\r\n;;;;\r\nWard 3, east;Pump\xa012 ;pump;007;\r\n",
        "device\tname\ttype\tOwner\n007\tPump 12\tpump\tWard 3, east\n" * 2,
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(file, text):
    assert read_device_list(file(text)) == PUMP


def test_a_workbook_is_read_too(tmp_path):
    book = openpyxl.Workbook()
    for row in ["device", "name", "bought"], [1234567890123, "Pump 12", 2024]:
        book.active.append(row)
    book.save(tmp_path / "list.xlsx")
    expected = {"1234567890123": DetailsChange("Pump 12", labels={"bought": "2024"})}
    assert read_device_list(tmp_path / "list.xlsx") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("thing,name\na,b", "no column 'device'"),
        ("device,name", "no devices"),
        ("id,mac\n1,2", "both 'id' and 'mac'"),
        ("device,owner,Owner\na,b,c", "2 columns called 'owner'"),
        ("device,name\na,A\n,B", "line 3: the column 'device' is empty"),
        ("device,name\na,A\nb,B\na,C", "line 4: 'a' is also on line 2"),
        ("device,name\n1.23457E+11,A", "line 2: the id .* has been rounded"),
        (f"device,name\na,{'n' * 300}", "line 2: .* 1 to 200"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused_with_its_cause(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_device_list(file(text))


def test_importing_again_changes_only_the_files_columns_and_a_bad_file_changes_nothing(settings, file):
    create_site(settings, Site(name="s"))
    import_devices("s", file("device,name,type,owner,make\nAA:BB:CC:00:11:22,Pump,pump,ICU,Braun\nb,Bed,bed,,"))
    import_devices("s", file("mac,name,Owner,room\naabbcc001122,Pump 12,,3"))
    with pytest.raises(InputError, match="one device"):
        import_devices("s", file("device,name\nb,Cot\n11:22:33:44:55:66,A\n11-22-33-44-55-66,B"))
    with opened(settings) as database:
        assert read_details(database, "s") == {
            "AA:BB:CC:00:11:22": Details("Pump 12", "pump", {"make": "Braun", "room": "3"}),
            "b": Details("Bed", "bed"),
        }
