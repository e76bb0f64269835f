"""All sections of the settings: those of the jobs, and one for each kind of model."""

from typing import TYPE_CHECKING

from pydantic import Field, create_model

from conf.ads import AdIndexSettings, IntentsSettings, LabelerSettings
from conf.clusters import ClustersSettings
from conf.ingest import IngestSettings
from conf.maintain import MaintainSettings
from conf.onepiece import ContextSettings
from conf.semantic_ids import DiagnosticsSettings, EmbedSettings, SidsSettings, TrainingSettings
from sidmill.kinds import model_kinds
from sidmill.kinds.tokenizer import TokenizerSettings
from sidmill.settings import Section


class JobSettings(Section):
    ingest: IngestSettings = IngestSettings()
    clusters: ClustersSettings = ClustersSettings()
    embed: EmbedSettings = EmbedSettings()
    tokenizer: TokenizerSettings = TokenizerSettings()
    sids: SidsSettings = SidsSettings()
    diagnostics: DiagnosticsSettings = DiagnosticsSettings()
    training: TrainingSettings = TrainingSettings()
    labeler: LabelerSettings = LabelerSettings()
    intents: IntentsSettings = IntentsSettings()
    ad_index: AdIndexSettings = AdIndexSettings()
    context: ContextSettings = ContextSettings()
    maintain: MaintainSettings = MaintainSettings()
    spark: dict[str, str] = Field(default_factory=dict)
    """Any Spark property, as in `--set spark.driver.memory=6g`. What spark-submit was given wins."""


# A type checker cannot follow the sections that come from the kinds of model. No job reads them.
if TYPE_CHECKING:
    Settings = JobSettings
else:
    Settings = create_model(
        "Settings",
        __base__=JobSettings,
        **{
            name: (section, section())
            for kind in model_kinds().values()
            for name, section in {kind.section: kind.settings, **kind.search_settings}.items()
        },
    )
