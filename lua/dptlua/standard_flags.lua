--- The flags that every script has.
local flags = require "dptlua.flags"
local options = require "dptlua.options"

local MAX_COUNT = 0x7fffffff

-- The runtime's own limits, checked here too so that passing one is wrong usage.
local MAX_THREADS, MAX_READERS, MAX_PREFETCH = 128, 256, 256

---@return dpt.Flag
local function count(key, help, extra)
   local flag = { key = key, kind = "integer", help = help, min = 1, max = MAX_COUNT }
   return options.merge(flag, extra or {})
end

---@return dpt.Flag
local function switch(key, help, rival)
   return { key = key, kind = "boolean", help = help, default = false, rival = rival }
end

---@return dpt.Flag
local function path(key, help, placeholder, rival)
   return {
      key = key,
      kind = "string",
      help = help,
      placeholder = placeholder,
      rival = rival,
      is_path = true,
      expected = "a path",
      accepts = function(value)
         return value ~= ""
      end,
   }
end

---@return dpt.Flag
local function text(key, help, placeholder)
   return { key = key, kind = "string", help = help, placeholder = placeholder }
end

---@return dpt.Flag
local function amount(key, help, placeholder)
   return { key = key, kind = "number", help = help, placeholder = placeholder, min = 0, max = 1e9 }
end

---@return dpt.Flag
local function choice(key, help, choices)
   return { key = key, kind = "string", help = help, choices = choices }
end

---@param heading string
---@param flag dpt.Flag
---@return dpt.Flag
local function starting(heading, flag)
   flag.section = heading
   return flag
end

--- A fresh list of the standard flags, in the order of the help.
---@return dpt.Flag[]
return function()
   local data = path("data", "The data set; its format is recognised", "PATH", "synthetic")
   data.aliases = { "train_data" }
   return {
      starting("Data", data),
      switch("synthetic", "Train on random images, with no validation", "data"),
      path("val_data", "The validation data, if it lies apart", "PATH", "val_split"),
      {
         key = "val_split",
         kind = "number",
         help = "Hold out this part of the data for validation",
         min = 0,
         max = 1,
         rival = "val_data",
      },
      count("num_classes", "The number of classes (default: from the data; 1000 if synthetic)"),
      path("class_names", "A file with a name on each line, in the order of the labels", "FILE"),
      count("label_offset", "Subtract this from each label", { min = -MAX_COUNT }),
      text("features_name", "The array, TFRecord feature or column with the inputs", "NAME"),
      text("labels_name", "The one with the labels", "NAME"),
      count("preload_data", "Keep this many array files in memory at a time", { min = 0 }),
      path("cache_data", "Copy array files and shards to this local folder first", "DIR"),
      switch("skip_bad", "Find the samples that cannot be read, and leave them out"),
      count("size", "The side of an image, in pixels"),
      switch("no_augment", "Turn the random transforms off"),
      starting("Training", count("epochs", "Passes over the training data")),
      count("steps", "Stop once this many updates are done, save, and skip validation"),
      count("batch", "Samples in a forward pass, over all ranks", { rival = "batch_per_rank" }),
      count("batch_per_rank", "Samples in a forward pass, on each rank", { rival = "batch" }),
      count("grad_accum_steps", "Batches in an update"),
      { key = "lr", kind = "number", help = "The learning rate", min = 0 },
      {
         key = "lr_scaling",
         kind = "string",
         help = "Multiply the rate by the number of ranks, or by its square root",
         default = "none",
         choices = { "none", "linear", "sqrt" },
      },
      switch("sync_bn", "Take batch-norm statistics over all ranks"),
      { key = "seed", kind = "integer", help = "Seeds all random draws", default = 0, min = 0 },
      starting(
         "Computing",
         switch("strict_f32", "Keep all the bits of f32 on a GPU, in place of TF32")
      ),
      switch("deterministic", "Give the same bits in every run, as the CPU always does"),
      {
         key = "device",
         kind = "string",
         help = "Where to compute",
         default = "auto",
         placeholder = "auto|cpu|cuda[:N]",
         expected = "auto, cpu, cuda or cuda:N",
         accepts = function(name)
            return name == "auto"
               or name == "cpu"
               or name == "cuda"
               or name:find "^cuda:%d+$" ~= nil
         end,
      },
      {
         key = "dtype",
         kind = "string",
         help = "The type of activations; weights stay f32",
         default = "f32",
         placeholder = "f32|bf16",
         expected = "f32 or bf16",
         accepts = function(name)
            return name == "f32" or name == "fp32" or name == "bf16"
         end,
      },
      count("threads", "Compute threads on each rank (default: its cores)", { max = MAX_THREADS }),
      count("readers", "Threads that load data on each rank", { max = MAX_READERS }),
      count("prefetch", "Batches to load ahead", { min = 0, max = MAX_PREFETCH }),
      starting(
         "Ranks",
         amount(
            "stall_warning",
            "Name the ranks that others have waited so long for (default: 60)",
            "SECONDS"
         )
      ),
      amount(
         "timeout",
         "End a job that has stalled so long; 0 for never (default: 1800)",
         "SECONDS"
      ),
      amount("bucket_mb", "Gradients summed at a time (default: 4, or 16 with NCCL)", "MB"),
      choice("compression", "The type that gradients travel in", { "none", "bf16" }),
      count(
         "check_replicas",
         "Compare the ranks' weights every N updates (default: 1000)",
         { min = 0 }
      ),
      starting(
         "The run",
         path(
            "out",
            "The run's folder, from which it also resumes (default: a new one under runs/)",
            "DIR"
         )
      ),
      path("resume", "Go on from this checkpoint, or the newest in this folder", "PATH"),
      count("checkpoint_steps", "Checkpoint every N updates, besides each epoch"),
      { key = "checkpoint_minutes", kind = "number", help = "Or every X minutes", min = 1e-6 },
      switch("no_checkpoint", "Write no checkpoints"),
      choice(
         "on_nan",
         "What a NaN or infinite loss or gradient does (default: stop)",
         { "stop", "skip", "ignore" }
      ),
      switch("dry_run", "Check the shapes, the first batch and the memory, and train nothing"),
      switch("trace", "Write a timeline of all ranks to trace.json"),
      {
         key = "profile",
         kind = "string",
         help = "Time each op of these steps",
         placeholder = "STEP[,LAST]",
         expected = "a step from 1, or STEP,LAST",
         accepts = flags.read_steps,
      },
      text("wandb", "Send the run to this Weights & Biases project", "PROJECT"),
      switch("wandb_offline", "Keep the W&B run in the run's folder, to be synced later"),
      switch("interactive", "Open the REPL afterwards"),
      switch("verbose", "Print the metrics of every batch", "quiet"),
      switch("quiet", "Print only errors", "verbose"),
   }
end
