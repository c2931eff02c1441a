--- Chooses the standard flags that a command offers.

--- For running a model, and for finding data.
local COMPUTING = {
   "batch",
   "batch_per_rank",
   "device",
   "dtype",
   "strict_f32",
   "threads",
   "readers",
   "stall_warning",
   "timeout",
   "quiet",
}
local DATA = {
   "val_split",
   "num_classes",
   "class_names",
   "label_offset",
   "features_name",
   "labels_name",
   "skip_bad",
}

---@param wanted { computing: boolean?, data: boolean?, [integer]: string }
---@return string[]
return function(wanted)
   local keys = table.move(wanted, 1, #wanted, 1, {})
   for _, list in ipairs { wanted.computing and COMPUTING or {}, wanted.data and DATA or {} } do
      table.move(list, 1, #list, #keys + 1, keys)
   end
   return keys
end
