"""The models that trufflepig and the built-in engine are pinned to."""

from trufflebench.sources.models import Model, ModelFile

EMBEDDER = Model(
    repository="jinaai/jina-embeddings-v2-base-code",
    revision="516f4baf13dec4ddddda8631e019b5737c8bc250",
    files=(
        ModelFile(
            "onnx/model.onnx",
            641_517_466,
            "63363fc178428b74620c6f3780cbc7191883fa5c7f84c0945c45eb5c4256733b",
        ),
        ModelFile(
            "tokenizer.json",
            2_561_316,
            "b01c78a902aa4facb2f47f95449f48e2f7bbfea5d2472ee2f6ce92323c6f86e5",
        ),
        ModelFile(
            "tokenizer_config.json",
            493,
            "f477aeb15ff9f78d3c1ddf2361d2b0b8b20cf55220f839f29a37f3a18efddd89",
        ),
        ModelFile(
            "special_tokens_map.json",
            280,
            "06e405a36dfe4b9604f484f6a1e619af1a7f7d09e34a8555eb0b77b66318067f",
        ),
        ModelFile(
            "config.json", 1_216, "e426aa684c7f9a95c5f020aa855faf93a24f065f5fad0c9e17b124670cabdea6"
        ),
    ),
)
RERANKER = Model(
    repository="rozgo/bge-reranker-v2-m3",
    revision="fbd57b17b4db111a9d16813bb08b4c804fac18e9",
    files=(
        ModelFile(
            "model.onnx",
            108_479,
            "3af844cd2de818a95d2b5de5893a336836312c8ade03f53b286ac6beae080321",
        ),
        ModelFile(
            "model.onnx.data",
            2_271_088_656,
            "84b66c787b9b98977a16d5c993a3959210a214c98fc3466da263c949c2068945",
        ),
        ModelFile(
            "tokenizer.json",
            17_082_900,
            "8bf8afbfd11306bd872018c53bfdf2e160a56f8edbcf49933324404791c148d3",
        ),
        ModelFile(
            "tokenizer_config.json",
            1_173,
            "7e4c1cc848840aeccdd763458c18dd525eb0f795c992e00ebe9c28554e7db2d4",
        ),
        ModelFile(
            "special_tokens_map.json",
            964,
            "8c785abebea9ae3257b61681b4e6fd8365ceafde980c21970d001e834cf10835",
        ),
        ModelFile(
            "config.json", 758, "835fe05211a0d1535b5cd2accb6d788ad142bdc507f8a8bd7287727915d9d61f"
        ),
    ),
)
BASELINE_MODEL = Model(
    repository="Xenova/all-MiniLM-L6-v2",
    revision="751bff37182d3f1213fa05d7196b954e230abad9",
    files=(
        ModelFile(
            "onnx/model.onnx",
            90_387_606,
            "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        ),
        ModelFile(
            "tokenizer.json",
            711_661,
            "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        ),
    ),
)
