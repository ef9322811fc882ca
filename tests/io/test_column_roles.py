"""Rows and columns that are not samples or genes, as common tools write them."""

import pytest

import spm

pytestmark = pytest.mark.filterwarnings("ignore::spm.ReadWarning")

EXPECTED = {"A": {"s1": 1, "s2": 2}, "B": {"s1": 30, "s2": 4}}
RSEM = (
    "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n"
    "A\tt1,t2\t900.5\t800.25\t10.00\t1.50\t2.5\nB\tt3\t500.0\t400.5\t30.00\t7.25\t8.5\n"
)
SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nA\t9\t8.5\t1.5\t10\nB\t5\t4.5\t7.25\t30\n"
KALLISTO = "target_id\tlength\teff_length\test_counts\ttpm\nA\t9\t8.5\t10\t1.5\nB\t5\t4\t30\t7.25\n"
GDC = (
    "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\t"
    "stranded_second\ttpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\n"
    "N_unmapped\t\t\t99\t99\t99\t\t\t\nN_noFeature\t\t\t9\t9\t9\t\t\t\n"
    "A\ta\tlncRNA\t10\t5\t5\t1.5\t2.5\t3.5\nB\tb\tlncRNA\t30\t9\t21\t7.25\t8.5\t9.5\n"
)


@pytest.mark.parametrize(
    "text",
    [
        "gene,Total,s1,s2\nA,3,1,2\nB,34,30,4\n",
        "gene,s1,total,s2\nA,1,3,2\nB,30,34,4\n",
        "gene,Mean,s1,s2\nA,1.5,1,2\nB,17,30,4\n",
        "gene,Mean,SD,s1,s2\nA,1.5,0.71,1,2\nB,17,18.38,30,4\n",
        "gene,s1,s2,Median\nA,1,2,1.5\nB,30,4,17\n",
        "gene,s1,s2\nLibrary size,31,6\nA,1,2\nB,30,4\n",
        "#1.2\n2\t3\nName\tDescription\tTotal\ts1\ts2\nA\t\t3\t1\t2\nB\t\t34\t30\t4\n",
        "gene,s1,s1_Pval,s2,s2_Pval\nA,1,0.1,2,0.2\nB,30,0.1,4,0.3\n",
        "gene,rowSums,s1,s2\nA,3,1,2\nB,34,30,4\n",
        "gene,s1,s2,Tumour mean\nA,1,2,1.5\nB,30,4,17\n",
        "gene,All samples (sum),s1,s2\nA,3,1,2\nB,34,30,4\n",
        "gene,s1,s2,baseMean,variance\nA,1,2,1.5,0.5\nB,30,4,17,338\n",
        "gene,s1,s2\nTotal,31,6\nA,1,2\nB,30,4\n",
        "gene,s1,s2\nA,1,2\nTOTAL,900,800\nB,30,4\n",
        "gene,Total,s1,s2\nTotal,37,31,6\nA,3,1,2\nB,34,30,4\n",
        "gene,s1,s2\nA,1,2\nB,30,4\nValues are raw counts\nTotal,31,6\n",
        "gene,s1,s2\nA,1,2\nB,30,4\nX__no_feature,9,9\nX__alignment_not_unique,8,8\n",
        "gene,s1,s2\nA,1,2\nB,30,4\nno_feature,9,9\ntoo_low_aQual,8,8\n",
    ],
)
def test_totals_are_dropped_and_reported_in_any_position(write_file, text):
    with pytest.warns(spm.ReadWarning, match="dropped"):
        assert spm.read_expression(write_file(text)).to_dict() == EXPECTED


@pytest.mark.parametrize(
    "text",
    ["sample,Total,A,B\ns1,31,1,30\ns2,6,2,4\n", "sample,A,B\nTotal,3,34\ns1,1,30\ns2,2,4\n"],
)
def test_totals_are_dropped_with_samples_in_rows(write_file, text):
    assert spm.read_expression(write_file(text), genes_in="columns").to_dict() == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "gene,seqnames,start,end,width,s1,s2\nA,1,10,20,11,1,2\nB,2,30,50,21,30,4\n",
        "gene,s1,s2,gene_chr,hgnc_id,taxid\nA,1,2,1,5,9606\nB,30,4,2,371,9606\n",
        "gene,Transcript length (bp),Gene % GC content,s1,s2\nA,101,40.5,1,2\nB,201,52,30,4\n",
        "gene,s1,s2,FoldChange,q-value\nA,1,2,0.5,0.2\nB,30,4,7.5,0.4\n",
        "gene,s1,s2,log2FC_TvsN,padj_TvsN,FDR\nA,1,2,-1,0.2,0.2\nB,30,4,2.9,0.4,0.4\n",
        "gene,s1,s2,padj\nA,1,2,0.5\nB,30,4,0.1\n",
        "gene,s1,s1_conf_lo,s1_conf_hi,s2\nA,1,0.5,1.5,2\nB,30,25,35,4\n",
        "gene_type,gene_name,s1,s2\nlncRNA,A,1,2\nprotein_coding,B,30,4\n",
        "gene,s1,s2\nOS_MONTHS,55,60\nstatus,1,0\nA,1,2\nB,30,4\n",
    ],
)
def test_annotation_is_neither_a_sample_nor_a_gene(write_file, text):
    with pytest.warns(spm.ReadWarning, match="dropped"):
        assert spm.read_expression(write_file(text)).to_dict() == EXPECTED


def test_fold_changes_are_the_samples_if_there_are_no_others(write_file):
    X = spm.read_expression(write_file("gene,s1_log2FC,s2_log2FC\nA,1.5,-2\n"))
    assert X["A"].tolist() == [1.5, -2]


def test_sample_accessions_in_the_rows_are_reported(write_file):
    with pytest.warns(spm.ReadWarning, match="accessions such as 'GSM1'.* set genes_in"):
        spm.read_expression(write_file(",A,B\nGSM1,1.5,30\nGSM2,2,4\n"))


def test_the_gene_column_outranks_a_column_with_more_measured_genes(write_file):
    path = write_file("gene,target\nA,C\nB,D\nX,A\n")
    assert spm.read_genes(path, list("ABCD")) == ["A", "B"]


def test_a_key_that_rivals_numbered_patients_is_ambiguous(write_file):
    matrix, samples = (
        write_file("gene,1,2\nA,5,6\n"),
        write_file("id,patient,label\n1,2,a\n2,1,b\n"),
    )
    with pytest.raises(spm.InputError, match="'id', 'patient' may be the sample ids"):
        spm.read_cohort(matrix, samples)


@pytest.mark.parametrize("days", ["1.234", "1,234"])
def test_a_field_with_an_ambiguous_separator_stays_text(write_file, days):
    path = write_file(f"sample;days;size\ns1;{days};1.25\ns2;987;120\n")
    with pytest.warns(spm.ReadWarning, match="field 'days'.* read as text"):
        assert spm.read_samples(path).to_dict("list") == {
            "days": [days, "987"],
            "size": [1.25, 120],
        }


def test_several_characteristics_in_one_cell_are_separate_fields(write_file):
    path = write_file(
        '!Sample_title\t"a"\t"b"\n!Sample_characteristics_ch1\t"er: 1; grade: 3"\t"er: 0; weak"\n'
        "!series_matrix_table_begin\nID_REF\tGSM1\tGSM2\n!series_matrix_table_end\n"
    )
    fields = spm.read_samples(path)
    assert (fields["er"].tolist(), fields.loc["GSM1", "grade"]) == (["1", "0; weak"], 3)


def test_numeric_outcomes_beside_the_genes_do_not_leak_into_the_matrix(write_file):
    path = write_file("sample,OS.time,A,B,class,class_code\ns1,14,1,30,T,1\ns2,60,2,4,N,0\n")
    assert spm.read_cohort(path)[0].to_dict() == EXPECTED
    assert spm.read_cohort(path, fields=["OS.time"])[1]["OS.time"].tolist() == [14, 60]


def test_a_numeric_missing_code_is_not_a_value(write_file):
    with pytest.warns(spm.ReadWarning, match="read -999 as a missing value"):
        X = spm.read_expression(write_file("gene,s1,s2\nA,-1.5,-999\nB,30,4\n"))
    assert X.fillna(0).to_numpy().tolist() == [[-1.5, 30], [0, 4]]
    assert spm.read_expression(write_file("gene,s1,s2\nA,-870,-999\n"))["A"].min() == -999


def test_sample_ids_match_file_names_but_not_another_sign(write_file):
    header = "gene,bam/s1.bam,s2_Aligned.sortedByCoord.out.bam,s3.CEL.gz,CD4+"
    samples = write_file("sample,label\ns3,c\ns2,b\ns1,a\nCD4-,d\n")
    assert spm.read_cohort(write_file(f"{header}\nA,1,2,3,4\n"), samples)[1].tolist() == list("abc")


def test_subtotals_of_sample_groups_are_dropped(write_file):
    text = "gene,a1,a2,Total A,b1,b2,Total B\nA,1,2,3,5,6,11\nB,30,4,34,7,9,16\n"
    assert spm.read_expression(write_file(text)).index.tolist() == ["a1", "a2", "b1", "b2"]


@pytest.mark.parametrize("layout", ["{sample}.{measure}", "{measure}-{sample}"])
def test_illumina_columns_give_one_sample_each(write_file, layout):
    measures = ["MIN_Signal", "AVG_Signal", "Avg_NBEADS", "BEAD_STDERR", "Detection Pval"]
    header = [layout.format(sample=s, measure=m) for s in ("s1", "s2") for m in measures]
    rows = ["A,0,1,20,0.5,0.1,0,2,21,0.5,0.1", "B,0,30,20,0.5,0.1,0,4,21,0.5,0.1"]
    path = write_file("\n".join([",".join(["PROBE_ID", *header]), *rows]))
    assert spm.read_expression(path).to_dict() == EXPECTED


@pytest.mark.parametrize(
    ("text", "layer"), [(RSEM, "TPM"), (SALMON, "tpm"), (KALLISTO, "TPM"), (GDC, "tpm_unstranded")]
)
def test_layer_selects_one_measure_of_a_sample(write_file, text, layer):
    path = write_file(text, "patient7.genes.tsv")
    with pytest.raises(
        spm.InputError, match=r"measures of each sample. Set layer to .*tpm"
    ) as info:
        spm.read_expression(path)
    assert info.value.parameter == "layer"
    X = spm.read_expression(path, layer=layer)
    assert X.to_dict("index") == {"patient7": {"A": 1.5, "B": 7.25}}


@pytest.mark.parametrize(
    ("header", "layer", "choices"),
    [
        ("s1_count,s2_count,s1_FPKM,s2_FPKM", "count", "'count', 'fpkm'"),
        ("abundance.s1,abundance.s2,length.s1,length.s2", "abundance", "'abundance', 'length'"),
        ("s1,s2,s1_TPM,s2_TPM", "plain", "'tpm', 'plain'"),
    ],
)
def test_layer_selects_one_measure_of_several_samples(write_file, header, layer, choices):
    path = write_file(f"gene,{header}\nA,1,2,0.5,0.7\nB,30,4,9.5,1.5\n")
    with pytest.raises(spm.InputError, match=choices):
        spm.read_expression(path)
    assert spm.read_expression(path, layer=layer).to_dict() == EXPECTED


def test_a_single_measure_keeps_its_column_names(write_file):
    path = write_file("gene,s1_TPM,s2_TPM\nA,1,2\n")
    assert spm.read_expression(path).index.tolist() == ["s1_TPM", "s2_TPM"]


@pytest.mark.parametrize(
    "text",
    [
        "gene,sample,count\nA,s1,5\nB,s1,3\nC,s2,4\nA,s2,1\n",
        "gene,sample,count\nA,s1,5\nB,s2,3\n",
        "sample_id,gene_id,n\ns1,A,5\ns1,B,3\ns2,C,4\n",
        "gene,sample,count\nA,1,5\nB,1,3\nC,2,4\nA,2,1\n",
        "gene,sample,count,tpm\nA,s1,5,1.5\nB,s1,3,2.5\nC,s2,4,3.5\n",
        "symbol,cell_line,level\nA,x,1.5\nB,x,2\nC,y,3\n",
        "gene,library,count\nA,x,5\nB,x,3\nC,y,4\nA,y,1\n",
        "gene,day,value\nA,1,5.5\nB,1,3.5\nA,7,4.5\nB,7,1.5\n",
    ],
)
def test_long_tables_are_rejected(write_file, text):
    with pytest.raises(ValueError, match="long table"):
        spm.read_expression(write_file(text))


@pytest.mark.parametrize(
    "text",
    [
        "Xkr4,10,4\nA2m,300,5\n",
        "Xkr4\t0\t0\nA2m\t300\t5\n",
        "Xkr4,10,NA\nA2m,300,5\n",
        "Xkr4\t10\nA2m\t300\n__no_feature\t9\n",
        "0610005C13Rik,10,4\nA2m,300,5\n",
        "7157,10,4\n672,300,5\n",
        "ENSMUSG01,Xkr4,10,4\nENSMUSG02,A2m,300,5\n",
    ],
)
def test_a_missing_header_is_an_error(write_file, text):
    with pytest.raises(ValueError, match="not with a header"):
        spm.read_expression(write_file(text))


def test_a_samples_file_confirms_numeric_sample_names(write_file):
    matrix, samples = write_file("Gen,101,102\nA,1,2\n"), write_file("sample,label\n102,T\n101,N\n")
    assert spm.read_cohort(matrix, samples)[1].to_dict() == {"101": "N", "102": "T"}


def test_integers_that_may_be_ids_or_a_gene_are_an_error(write_file):
    with pytest.raises(ValueError, match="'Slide' may be sample ids or a gene"):
        spm.read_cohort(write_file("Slide,ESR1,class\n8,2.5,x\n7,4,y\n"))


def test_counts_without_gene_ids_are_an_error(write_file):
    with pytest.raises(ValueError, match="no column of gene ids"):
        spm.read_expression(write_file("s1,s2,s3\n10,5,7\n20,7,9\n"))


@pytest.mark.parametrize(
    ("text", "gene_column"),
    [("gene,s1,s2\n,1,2\n,3,4\n", None), ("probe,symbol,s1\np1,,1\np2,,3\n", "symbol")],
)
def test_an_empty_gene_column_is_named(write_file, text, gene_column):
    with pytest.raises(ValueError, match=r"the gene column '(gene|symbol)' is empty"):
        spm.read_expression(write_file(text), gene_column=gene_column)


@pytest.mark.parametrize("name", ["table.tsv", "table.csv", "table.xlsx"])
@pytest.mark.parametrize("id_header", [None, "id"])
def test_names_that_start_with_a_hash_round_trip(write_file, tmp_path, name, id_header):
    X = spm.read_expression(write_file("gene,#1,#2\nA,1.5,2\nB,3,4\n"))
    X = X.rename_axis(index=id_header, columns=id_header)
    for table, genes_in in [(X, "columns"), (X.T, "rows")]:
        spm.write_table(table, tmp_path / name)
        assert spm.read_expression(tmp_path / name, genes_in=genes_in).to_dict() == X.to_dict()
    spm.write_table(X[[]].assign(label=["T", None]), tmp_path / name)
    assert spm.read_samples(tmp_path / name).index.tolist() == ["#1", "#2"]
