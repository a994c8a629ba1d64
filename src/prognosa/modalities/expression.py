"""`kind = "expression"`: a wide matrix of genes, saved either way round."""

from collections.abc import Collection

import numpy as np

from prognosa.cohort.columns import Part
from prognosa.cohort.expression import read_expression
from prognosa.cohort.genes import gene_key
from prognosa.cohort.kinds import Kind, Source
from prognosa.cohort.modality import Modality
from prognosa.cohort.spec import ModalitySpec
from prognosa.features.cautions import span
from prognosa.features.checks import review_columns
from prognosa.features.preprocessor import LEAST_COVERAGE, Preprocessor
from prognosa.features.scales import ROWS_JUDGED
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, Phrase
from prognosa.support.wording import counted


class Expression(Kind[Preprocessor]):
    noun = "gene"
    has_genes = True
    # The other files' patients show which way round the matrix is.
    needs_patients = True
    dtype = np.float32

    def read(self, source: Source, spec: ModalitySpec, patients: Collection[str]) -> Part:
        matrix, id_column = source.matrix(spec), source.id_column(spec)
        return read_expression(matrix, spec, id_column, patients, source.findings, training=source.training)

    def review(self, trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
        source = modality.source or trained.name
        absent, wanted = trained.absent(modality.table), len(trained.columns)
        if wanted - len(absent) < LEAST_COVERAGE * wanted:
            raise InputError(
                Note(
                    f"{source} has {wanted - len(absent):,} of the model's {wanted:,} genes "
                    f"({1 - len(absent) / wanted:.0%} coverage; {LEAST_COVERAGE:.0%} is needed). "
                    f"It lacks {listing(absent, 3)}, and has {listing(modality.table.columns, 3)}. "
                    "Name the genes as in training, or leave ",
                    Phrase(
                        "the modality out with `modalities`",
                        terminal="the modality out with --modalities",
                        page="this file out",
                    ),
                    ".",
                    kind="poor_coverage",
                    modality=trained.name,
                )
            )
        if trained.profile is None or not len(modality.rows):
            return review_columns(trained, modality, ids)
        # A few patients on another scale are forecast without their genes, and told so.
        values = trained.raw_numbers(modality, ids)[:: -(-len(modality.rows) // ROWS_JUDGED)]
        odd, leaning = trained.profile.judge(trained.numbers, values)
        if odd.mean() <= 0.5 and not leaning:
            return []
        _, lower, _, upper, _ = trained.numbers.quantiles
        raise InputError(
            Note(
                f"{source} is on a different scale from the training data: most of its values run from "
                f"{span(*np.nanquantile(values, (0.1, 0.9)))}, against "
                f"{span(np.quantile(lower, 0.1), np.quantile(upper, 0.9))} in training. Give it the training "
                "data's units and transform (such as log2, not raw counts or ranks).",
                kind="other_scale",
                modality=trained.name,
            )
        )

    def describe(self, modality: Modality) -> str:
        genes = set(map(gene_key, modality.table.columns))
        covered = [
            len(genes.intersection(map(gene_key, members))) / max(len(members), 1)
            for members in modality.gene_sets.values()
        ]
        usable = sum(part > 0 and part >= modality.min_coverage for part in covered)
        sets = f"; {usable:,} of {counted(len(covered), 'gene set')} covered"
        return super().describe(modality) + sets * bool(covered)


KIND = Expression()
