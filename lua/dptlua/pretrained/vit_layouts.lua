--- Where each publisher keeps a Vision Transformer's arrays, by the names of our layers.

---@class dpt.VitLayout
---@field blocks string captures the number of a block
---@field block string the start of a block's names, from its number
---@field class string
---@field positions string
---@field layers table<string, string> outside the blocks
---@field in_block table<string, string>
---@field qkv string[] one packed array, or three
---@field fields table<string, string> ours to theirs
---@field head_skips_pre_logits boolean? a file may have both, but the head reads the final norm
---@field is_flax boolean? kernels have inputs first, and attention's have a dimension for the heads

local TORCH_FIELDS = { weight = ".weight", bias = ".bias", scale = ".weight", shift = ".bias" }
local TRANSFORMERS_LAYERS = {
   patches = "embeddings.patch_embeddings.projection",
   norm = "layernorm",
   pre_logits = "pooler.dense",
   head = "classifier",
}

---@type dpt.VitLayout[]
return {
   { -- transformers' files
      blocks = "^encoder%.layer%.(%d+)%.",
      block = "encoder.layer.%d.",
      class = "embeddings.cls_token",
      positions = "embeddings.position_embeddings",
      layers = TRANSFORMERS_LAYERS,
      head_skips_pre_logits = true,
      in_block = {
         ["attention.norm"] = "layernorm_before",
         ["attention.heads"] = "attention.output.dense",
         ["mlp.norm"] = "layernorm_after",
         ["mlp.expand"] = "intermediate.dense",
         ["mlp.project"] = "output.dense",
      },
      qkv = { "attention.attention.query", "attention.attention.key", "attention.attention.value" },
      fields = TORCH_FIELDS,
   },
   { -- the state_dict of transformers 5
      blocks = "^layers%.(%d+)%.",
      block = "layers.%d.",
      class = "embeddings.cls_token",
      positions = "embeddings.position_embeddings",
      layers = TRANSFORMERS_LAYERS,
      head_skips_pre_logits = true,
      in_block = {
         ["attention.norm"] = "layernorm_before",
         ["attention.heads"] = "attention.o_proj",
         ["mlp.norm"] = "layernorm_after",
         ["mlp.expand"] = "mlp.fc1",
         ["mlp.project"] = "mlp.fc2",
      },
      qkv = { "attention.q_proj", "attention.k_proj", "attention.v_proj" },
      fields = TORCH_FIELDS,
   },
   { -- timm
      blocks = "^blocks%.(%d+)%.",
      block = "blocks.%d.",
      class = "cls_token",
      positions = "pos_embed",
      layers = {
         patches = "patch_embed.proj",
         norm = "norm",
         pre_logits = "pre_logits.fc",
         head = "head",
      },
      in_block = {
         ["attention.norm"] = "norm1",
         ["attention.heads"] = "attn.proj",
         ["mlp.norm"] = "norm2",
         ["mlp.expand"] = "mlp.fc1",
         ["mlp.project"] = "mlp.fc2",
      },
      qkv = { "attn.qkv" },
      fields = TORCH_FIELDS,
   },
   { -- Google's .npz
      blocks = "^Transformer/encoderblock_(%d+)/",
      block = "Transformer/encoderblock_%d/",
      class = "cls",
      positions = "Transformer/posembed_input/pos_embedding",
      layers = {
         patches = "embedding",
         norm = "Transformer/encoder_norm",
         pre_logits = "pre_logits",
         head = "head",
      },
      in_block = {
         ["attention.norm"] = "LayerNorm_0",
         ["attention.heads"] = "MultiHeadDotProductAttention_1/out",
         ["mlp.norm"] = "LayerNorm_2",
         ["mlp.expand"] = "MlpBlock_3/Dense_0",
         ["mlp.project"] = "MlpBlock_3/Dense_1",
      },
      qkv = {
         "MultiHeadDotProductAttention_1/query",
         "MultiHeadDotProductAttention_1/key",
         "MultiHeadDotProductAttention_1/value",
      },
      fields = { weight = "/kernel", bias = "/bias", scale = "/scale", shift = "/bias" },
      is_flax = true,
   },
}
