--- Every row of the op table. To test a new op, add a row to its family's file in op_cases/.
local FAMILIES = {
   "attention",
   "batch_norm",
   "binary",
   "convolution",
   "dropout",
   "layer_norm",
   "layout",
   "loss",
   "matmul",
   "pooling",
   "reduction",
   "unary",
}

---@type Row[]
local rows = {}
for _, family in ipairs(FAMILIES) do
   for _, row in ipairs(require("op_cases." .. family)) do
      rows[#rows + 1] = row
   end
end
return rows
