from pydantic import Field

from conf.ads import AdIndexSettings, AdLabelerSettings, GdrSettings, IntentsSettings, LabelerSettings
from conf.clusters import ClustersSettings
from conf.ingest import IngestSettings
from conf.maintain import MaintainSettings
from conf.onepiece import ContextSettings, FusionSettings, OnePieceSettings
from conf.retriever import RetrieverSettings
from conf.section import Section
from conf.semantic_ids import DiagnosticsSettings, EmbedSettings, SidsSettings, TokenizerSettings, TrainingSettings


class Settings(Section):
    ingest: IngestSettings = IngestSettings()
    clusters: ClustersSettings = ClustersSettings()
    embed: EmbedSettings = EmbedSettings()
    tokenizer: TokenizerSettings = TokenizerSettings()
    sids: SidsSettings = SidsSettings()
    diagnostics: DiagnosticsSettings = DiagnosticsSettings()
    training: TrainingSettings = TrainingSettings()
    retriever: RetrieverSettings = RetrieverSettings()
    labeler: LabelerSettings = LabelerSettings()
    intents: IntentsSettings = IntentsSettings()
    ad_index: AdIndexSettings = AdIndexSettings()
    ad_labeler: AdLabelerSettings = AdLabelerSettings()
    gdr: GdrSettings = GdrSettings()
    context: ContextSettings = ContextSettings()
    onepiece: OnePieceSettings = OnePieceSettings()
    fusion: FusionSettings = FusionSettings()
    maintain: MaintainSettings = MaintainSettings()
    spark: dict[str, str] = Field(default_factory=dict)
    """Any Spark property, as in `--set spark.driver.memory=6g`. What spark-submit was given wins."""
