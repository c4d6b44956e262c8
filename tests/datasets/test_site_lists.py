"""Lists of sites, as people save them."""

import pytest

from tilestereo.datasets.find import find_items
from tilestereo.datasets.manifest import Entry, Site, Truth
from tilestereo.errors import InputError


def sites_in(folder, text, say=pytest.fail):
    (folder / "sites.csv").write_text(text, encoding="utf-8")
    return find_items(folder / "sites.csv", say)


@pytest.mark.parametrize(
    "text",
    [
        "site,image1,image2,image3,truth\nquarry,a.tif,b.tif,c.tif,t.tif\nport,a.tif,d.tif,,\n",
        "\ufeffImages;;\r\n\r\nImage 2;Site name;Image 1;Image 10;Lidar\r\n"
        "b.tif;quarry;a.tif;c.tif;t.tif\r\n;;;;\r\nd.tif;port;.\\a.tif;#N/A;-\r\n",
        "name\timage_a\timage_b\timage_c\ttruth\nquarry\ta.tif\tb.tif\tc.tif\tt.tif\nport\ta.tif\td.tif\n",
        'site,images,truth\nquarry,a.tif; b.tif;c.tif;,t.tif\nport,"a.tif, d.tif",\n',
        'site,images,truth\nquarry,"a.tif\nb.tif\nc.tif",t.tif\nport,a.tif|d.tif,\n',
        "site,image,truth\nquarry,a.tif,t.tif\nport,a.tif,\nQuarry,b.tif,\nport,d.tif,\nquarry,c.tif,t.tif\n",
        "site,image,truth\nquarry,a.tif,t.tif\n,b.tif,\n,c.tif,\nport,a.tif,\n,d.tif,\n",
    ],
    ids=["columns", "spreadsheet", "letters", "one cell", "lines in a cell", "rows", "merged cells"],
)
def test_a_site_may_have_its_images_in_columns_in_one_cell_or_in_rows(tmp_path, text):
    a, b, c, d, truth = (str(tmp_path / f"{name}.tif") for name in "abcdt")
    expected = [Site("quarry", (a, b, c), truths={"all": Truth(truth)}), Site("port", (a, d))]
    assert sites_in(tmp_path, text) == expected


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("bounds", "31.125 -29.9 31.2 -29"),
        ("bounds", "[31.125, -29.9, 31.2, -29]"),
        ("bounds", "31.125,-29.9,31.2,-29"),
        ("bounds", "31,125 -29,9 31,2 \N{MINUS SIGN}29"),
        ("north;east;south;west", "-29;31,2;-29,9;31,125"),
    ],
)
def test_a_site_has_its_own_options(tmp_path, columns, cells):
    header = f"site;image1;image2;mask2;resolution (m);EPSG;pairs;geoid;align to;{columns}"
    (site,) = sites_in(tmp_path, f"{header}\nq;a.tif;b.tif;m.png;0,5;32636;2-1;g.gtx;dem.tif;{cells}\n")
    assert site.options == {
        "masks": [None, str(tmp_path / "m.png")],
        "resolution": 0.5,
        "crs": "32636",
        "pairs": "2-1",
        "geoid": str(tmp_path / "g.gtx"),
        "align_to": str(tmp_path / "dem.tif"),
        "bounds": [31.125, -29.9, 31.2, -29],
    }
    assert Entry.of_line(Entry(site).line()).item == site


def test_a_pattern_stands_for_its_files_in_the_order_of_their_names(tmp_path):
    for name in "[1]/b/DIM_2.XML", "[1]/a/DIM_9.XML", "[1]/a/RPC_9.XML", "[1]/.old/DIM_1.XML", "[1]/notes":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found, lost = sites_in(tmp_path, "site,images\nfound,[1]/*/DIM_?.XML\nlost,[2]/*.tif\n")
    assert found == Site("found", (str(tmp_path / "[1]/a/DIM_9.XML"), str(tmp_path / "[1]/b/DIM_2.XML")))
    assert lost.fault == f"no file matches {tmp_path}/[2]/*.tif"


def test_a_site_is_named_after_its_first_image_and_unused_columns_are_named(tmp_path):
    warnings = []
    (site,) = sites_in(tmp_path, "image1,image2,notes\nin/a.tif,b.tif,steep\n", warnings.append)
    assert site.name == "a"
    assert "'notes'" in warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("site,image1,image2\n", "lists no sites"),
        ("site,image1,image2\nq,a,b\nr,,\n", "line 3: it has no image"),
        ("site,image1,image2\nq,a,b\nq,c,d\n", "the names of two sites collide"),
        ("site,image\n,a\n", "line 2: it has no site"),
        ("site,image,truth\nq,a,t\nq,b,u\n", "line 3: an earlier row gives the site 'q' another truth"),
        ("site,images\nq,a,b\n", "line 2: it has more cells than the header"),
        ("site,images,image1\nq,a,b\n", "in one way"),
        ("site,image1,image2,image 1\nq,a,b,c\n", "two columns for image 1"),
        ("site,image1,image2,mask3\nq,a,b,c\n", "none for image 3"),
        ("site,image,mask\nq,a,m\n", "but no truth"),
        ("site,images,west,east\nq,a;b,1,2\n", "all the columns west"),
        ("site,images,bounds\nq,a;b,1 2 3\n", "line 2: the bounds '1 2 3' are not four numbers"),
        ("site;images;bounds\nq;a|b;436,100 3,357,500 436,200 3,357,600\n", "without thousands separators"),
        ("site,images,resolution\nq,a;b,0\n", "line 2: bad value 0.0 for dsm.resolution"),
        ("site,images,pairs\nq,a;b,02-Jan\n", "line 2: bad dsm.pairs settings: '02-Jan' will not do"),
        ("site,images,crs\nq,a;b,UTM\n", "line 2: 'UTM' is no known CRS"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError) as raised:
        sites_in(tmp_path, text)
    assert cause in str(raised.value)
