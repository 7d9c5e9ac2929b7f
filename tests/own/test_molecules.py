"""One molecule, one prediction; and no row or character lost in silence."""

import json
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem

import zoo
from tests.own_files import CHAINS, read, read_own, save_molecules
from zoo.datasets.custom.options import CustomOptions

CHECKPOINT = "s2gcn.peptides-func"


def molecules(**options):
    return read_own(zoo.Files(smiles="molecules.csv"), CustomOptions.parse({"label": "kind", **options}))


@pytest.mark.parametrize(
    "smiles", [Chem.MolToSmiles(Chem.MolFromSequence("CCTRF")), "[Na+].C/C=C/[C@H](N)c1ccccc1C(=O)[O-]"]
)
def test_spelling_changes_no_prediction(smiles):
    molecule = Chem.MolFromSmiles(smiles)
    spellings = [
        *Chem.MolToRandomSmilesVect(molecule, 6, randomSeed=1),
        Chem.MolToSmiles(Chem.AddHs(molecule), kekuleSmiles=True),
    ]
    for atom in molecule.GetAtoms():
        atom.SetAtomMapNum(molecule.GetNumAtoms() - atom.GetIdx())
    table = zoo.predict(CHECKPOINT, [*spellings, Chem.MolToSmiles(molecule)]).drop(columns="id").to_numpy()
    assert len(set(spellings)) > 5
    np.testing.assert_allclose(table, np.broadcast_to(table[0], table.shape), atol=1e-6)


def test_mirror_images_stay_two_molecules():
    table = zoo.predict(CHECKPOINT, ["C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O"]).drop(columns="id")
    assert table.diff().abs().max(axis=None) > 1e-4


def test_a_molecules_spellings_share_a_part_and_a_given_split_is_checked():
    rows = [row for smiles, kind in CHAINS for row in ((smiles, kind), (smiles[::-1], kind))]
    save_molecules(rows)
    assert all(np.array_equal(part[::2] + 1, part[1::2]) for part in molecules().splits[0])
    parts = ["train", "test"] * 20 + ["val"] * 20
    Path("molecules.csv").write_text(
        "smiles,kind,split\n" + "".join(f"{s},{k},{p}\n" for (s, k), p in zip(rows, parts, strict=True))
    )
    assert molecules().warnings[0].startswith("20 of the 20 test molecules are not scored")


def test_a_respelt_file_gets_the_training_runs_split(command):
    save_molecules()
    result = json.loads(
        command("run", "--model=gcn", "--smiles=molecules.csv", "--label=kind", "--epochs=2", "--out=run", "--json")
    )
    save_molecules([(smiles[::-1], kind) for smiles, kind in CHAINS])
    assert json.loads(command("eval", "run", "--json"))["val"] == result["runs"][0]["val"]


def test_bad_rows_are_reported_together_or_marked(command):
    bad = ["CC(=O)O−", "CCC\N{CYRILLIC CAPITAL LETTER O}", "C1CC", "CC O", "CN(C)(C)C"]
    Path("new.csv").write_text(
        "\n".join(["smiles", "CCO", *bad, "Cc1cccc(F)c1-c1c(C)cccc1Cl |wU:7.7|"]), encoding="utf-8"
    )
    arguments = "predict", CHECKPOINT, "--smiles=new.csv", "--out=out.csv"
    message = command(*arguments, code=2)
    assert all(
        text in message
        for text in ("line 3", "U+2212", "Line 4", "U+041E", "Line 5", "Line 6", "valence", "--skip-bad")
    )
    command(*arguments, "--skip-bad")
    table = read("out.csv")
    assert list(table["id"][1:6]) == bad
    assert list(table["error"] != "") == list(table["toxic"] == "") == [False, *[True] * 5, False]
    assert float(table["toxic"][0]) == pytest.approx(zoo.predict(CHECKPOINT, ["CCO"])["toxic"][0], abs=1e-6)
    assert "between bars in line 8" in command.notes


def test_a_list_of_smiles_without_a_header():
    Path("molecules.csv").write_text("".join(f"{smiles}\t{kind}\n" for smiles, kind in CHAINS))
    assert (len(molecules()), molecules().task.names) == (30, ("alcohol", "amine"))


def test_moleculenet_is_read_as_it_is(real_data):
    files = zoo.Files(smiles=real_data("moleculenet/clintox.csv.gz") / "moleculenet/clintox.csv.gz")
    data = read_own(files, CustomOptions.parse({"label": ["FDA_APPROVED", "CT_TOX"]}))
    assert (len(data), data.metric) == (1480, "ap")
    assert "lines 9, 304, 1221, 1222" in data.warnings[0]
