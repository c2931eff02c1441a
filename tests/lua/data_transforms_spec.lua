local datasets = require "support.datasets"
local dpt = require "dptlua"
local json = require "dkjson"

local T, refuses = dpt.transforms, datasets.refuses

--- Resampled pixels are rounded to whole numbers.
local ROUNDING = 0.501

describe("transforms", function()
   local picture = dpt.data.open { data = datasets.tree { "a/1.png" }, no_augment = true }
   local expected = datasets.expected "transformed"

   local function apply(transforms)
      return datasets.read(picture:map(transforms))[1]
   end

   local mean, std = { 0.485, 0.456, 0.406 }, { 0.229, 0.224, 0.225 }
   for name, case in pairs {
      shrink = { ROUNDING, T.resize { 4, 5 } },
      enlarge = { ROUNDING, T.resize { 13, 17 } },
      stretch = { ROUNDING, T.resize { 10, 6 } },
      short_side = { ROUNDING, T.resize(6, { short_side = true }) },
      crop = { 0, T.center_crop { 5, 4 } },
      resize_then_crop = { ROUNDING, T.resize(8, { short_side = true }), T.center_crop(6) },
      crop_then_resize = { ROUNDING, T.center_crop(4), T.resize(9) },
      pad_then_resize = {
         ROUNDING,
         T.random_crop({ 14, 18 }, { padding = 2 }),
         T.resize { 9, 11 },
      },
      normalize = { 1e-5, T.scale(1 / 255), T.center_crop(2), T.normalize(mean, std) },
   } do
      it("agree with PyTorch: " .. name, function()
         assert.near(0, datasets.distance(apply { table.unpack(case, 2) }, expected[name]), case[1])
      end)
   end

   local nearest, antialias = { method = "nearest" }, { method = "antialias" }
   local square, small = T.center_crop(10), T.center_crop(4)
   local padded = { T.center_crop(6), T.random_crop(8, { padding = 1 }) }
   local function fixed(settings) -- a warp that always draws the same numbers
      for name, value in pairs(settings) do
         settings[name] = { value, value }
      end
      return T.affine(settings)
   end
   local turn = fixed { rotation = 25 }
   local augmented = dpt.data.open(datasets.tree { "a/1.png" })

   for name, case in pairs {
      nearest = { 0, T.resize({ 6, 16 }, nearest) },
      antialias = { ROUNDING, T.resize({ 3, 5 }, antialias) },
      bicubic = { ROUNDING, T.resize({ 3, 5 }, { method = "bicubic" }) },
      bicubic_then_crop = { ROUNDING, T.resize({ 14, 18 }, { method = "bicubic" }), small },
      pad_then_bicubic = { ROUNDING, padded[1], padded[2], T.resize(20, { method = "bicubic" }) },
      antialias_one_axis = { ROUNDING, T.resize({ 12, 2 }, antialias) },
      antialias_then_crop = { ROUNDING, T.resize({ 6, 8 }, antialias), small },
      crop_then_antialias = { ROUNDING, T.center_crop { 7, 8 }, T.resize(3, antialias) },
      pad_then_antialias = { ROUNDING, padded[1], padded[2], T.resize(3, antialias) },
      nearest_then_bilinear = { ROUNDING, T.resize({ 4, 6 }, nearest), T.resize { 5, 8 } },
      fraction = { 0, T.center_crop { fraction = 0.65 } },
      resized_crop = { ROUNDING, T.random_resized_crop(4, { area = { 1, 1 }, aspect = { 1, 1 } }) },
      rotation = { ROUNDING, square, turn },
      shift = { ROUNDING, small, fixed { shift = 0.3 } },
      shear = { ROUNDING, small, fixed { shear = 20 } },
      zoom = { ROUNDING, small, fixed { zoom = 1.4 } },
      affine = { ROUNDING, square, fixed { rotation = -40, shift = 0.15, shear = 10, zoom = 0.8 } },
      nearest_then_affine = { ROUNDING, T.resize(6, nearest), turn },
      pad_then_affine = { ROUNDING, padded[1], padded[2], turn },
      affine_then_antialias = { 2 * ROUNDING, square, turn, T.resize(4, antialias) },
   } do
      it("agree with Pillow, PyTorch or Keras: " .. name, function()
         local actual = datasets.read(augmented:map { table.unpack(case, 2) })[1]
         assert.near(0, datasets.distance(actual, expected[name]), case[1])
      end)
   end

   it("resample an image once", function()
      local actual = apply { T.resize(20), T.resize { 4, 5 } }
      assert.near(0, datasets.distance(actual, expected.shrink), ROUNDING)
      assert.same(datasets.expected("decoded")["rgb.png"], apply { T.resize { 10, 14 } })
   end)

   it("change values in the order given", function()
      local pixel = dpt.data.open(datasets.numbered(1, 1))
      local mapped =
         pixel:map { T.scale(10), T.normalize(4, 2), T.scale(-3), T.normalize({ 1 }, 5) }
      assert.near(((1 * 10 - 4) / 2 * -3 - 1) / 5, datasets.read(mapped)[1][1][1][1], 1e-6)
   end)

   it("add up in a new dataset, and leave the old one alone", function()
      local resized = picture:map { T.resize(6) }
      assert.same({ 2, 3, 3 }, resized:map({ T.center_crop { 2, 3 } }):shape())
      assert.same({ 6, 6, 3 }, resized:shape())
      assert.same({ 10, 14, 3 }, picture:shape())
      assert.same({}, picture:preprocessing())
   end)

   it("are plain data that survives JSON", function()
      local transforms = { T.resize { 7, 9 }, T.random_crop(5), T.flip(), T.normalize(mean, 2) }
      local described = picture:map(transforms):preprocessing()
      assert.same({
         { type = "resize", size = { 7, 9 } },
         { type = "random_crop", size = 5 },
         { type = "flip" },
         { type = "normalize", mean = mean, std = 2 },
      }, described)
      assert.same(apply(transforms), apply((json.decode(json.encode(described)))))
   end)

   it("are copied into a dataset and out of it", function()
      local resize = T.resize { 7, 9 }
      local mapped = picture:map { resize }
      resize.size[1] = 1
      mapped:preprocessing()[1].size[2] = 1
      assert.same({ 7, 9, 3 }, mapped:shape())
   end)

   it("refuse wrong arguments", function()
      refuses("resize: size", T.resize)
      refuses("resize: size must be from 1 to 65536, not 0", T.resize, 0)
      refuses("resize: size", T.resize, 2.5)
      refuses("{height, width}", T.resize, { 32 })
      refuses("as one list", T.resize, 32, 48)
      refuses("one number", T.resize, { 2, 3 }, { short_side = true })
      refuses({ "paddng", "padding" }, T.random_crop, 4, { paddng = 1 })
      refuses("random_crop: padding", T.random_crop, 4, { padding = -1 })
      refuses("too many arguments", T.flip, 0.3)
      refuses("finite", T.scale, 1 / 0)
      refuses("normalize: mean", T.normalize, {}, 1)
      refuses("std must be above 0", T.normalize, 0, { 1, 0, 1 })
      refuses({ "lanczos", "antialias" }, T.resize, 8, { method = "lanczos" })
      refuses("write { fraction = 0.875 }", T.center_crop, 0.875)
      refuses("fraction must be from 0.001 to 1", T.center_crop, { fraction = 87.5 })
      refuses("area must be from 0 to 1, not 60", T.random_resized_crop, 8, { area = { 60, 100 } })
      refuses("aspect must be {low, high}", T.random_resized_crop, 8, { aspect = 1 })
      refuses("2 is above 1", T.affine, { zoom = { 2, 1 } })
      refuses("shift must be from 0 to 1, not 4", T.affine, { shift = 4 })
      refuses({ "rotaton", "rotation" }, T.affine, { rotaton = 15 })
      refuses("brightness: amount must be from 0 to 1, not 32", T.brightness, 32)
      refuses("contrast: amount", T.contrast)
      refuses("must be 1 or 3, not 4", T.channels, 4)
   end)

   it("refuse a wrong list", function()
      local function map(transforms)
         return picture:map(transforms)
      end
      refuses("must be a list", map, T.flip())
      refuses("must be a list", map, { T.flip(), nil, T.flip() })
      refuses("such as T.flip()", map, { T.flip })
      refuses("blur", map, { { type = "blur" } })
      refuses("2 values were given, but the images have 3", map, { T.normalize({ 1, 2 }, 1) })
      refuses("too large for f32", map, { T.scale(1e30), T.scale(1e30) })
      refuses("too large", map, { T.resize(60000) })
      refuses("9 x 9 does not fit into an image of 8 x 8", map, { T.resize(8), T.center_crop(9) })
      refuses({ "a/1.png", "does not fit" }, apply, { T.random_crop(11) })
      local many = {}
      for index = 1, 33 do
         many[index] = T.flip()
      end
      refuses("at most 32", map, many)
   end)
end)

describe("random transforms", function()
   local COPIES = 240
   local folder = datasets.numbered(COPIES, 2) -- every image is { { 1, 2 }, { 3, 4 } }

   local function outcomes(dataset, options, epoch)
      local by_sample, counts = {}, {}
      local images, labels = datasets.read(dataset, options, epoch)
      for index, image in ipairs(images) do
         local digits = ("%d%d%d%d"):format(
            table.unpack(dpt.tensor(image):reshape({ 4 }):totable())
         )
         by_sample[labels[index] + 1] = digits
         counts[digits] = (counts[digits] or 0) + 1
      end
      return by_sample, counts
   end

   local function assert_uniform(possible, transforms)
      local _, counts = outcomes(dpt.data.open(folder):map(transforms))
      local share, seen = COPIES / #possible, 0
      for _, digits in ipairs(possible) do
         assert.near(share, counts[digits], 3.5 * math.sqrt(share))
         seen = seen + counts[digits]
      end
      assert.equal(COPIES, seen)
   end

   it("mirror half of the images left to right", function()
      assert_uniform({ "1234", "2143" }, { T.flip() })
   end)

   it("crop at every offset, into black padding", function()
      assert_uniform(
         { "0001", "0012", "0020", "0103", "1234", "2040", "0300", "3400", "4000" },
         { T.random_crop(2, { padding = 1 }) }
      )
   end)

   it("warp with the given probability", function()
      local half_turn = { 180, 180 }
      assert_uniform({ "1234", "4321" }, { T.affine { rotation = half_turn, probability = 0.5 } })
      assert_uniform({ "4321" }, { T.affine { rotation = half_turn } })
   end)

   -- Pixels that count along the rows tell which part of the image a result shows.
   local SIDE = 15
   local counting = dpt.data.open(datasets.numbered(COPIES, SIDE))

   local function span(values)
      return math.min(table.unpack(values)), math.max(table.unpack(values))
   end

   it("crop every share of the area and every aspect that is allowed, anywhere", function()
      local settings = { area = { 0.2, 0.5 }, aspect = { 0.5, 2 }, method = "nearest" }
      local areas, aspects, firsts, lasts = {}, {}, {}, {}
      local images = datasets.read(counting:map { T.random_resized_crop(SIDE, settings) })
      for index, image in ipairs(images) do
         firsts[index], lasts[index] = image[1][1][1], image[SIDE][SIDE][1]
         local diagonal = lasts[index] - firsts[index]
         local height, width = diagonal // SIDE + 1, diagonal % SIDE + 1
         areas[index], aspects[index] = height * width / SIDE ^ 2, math.log(width / height, 2)
      end
      assert.near(0, datasets.distance({ span(areas) }, { 0.2, 0.5 }), 0.04)
      assert.near(0, datasets.distance({ span(aspects) }, { -1, 1 }), 0.2)
      assert.same({ 1, SIDE ^ 2 }, { (span(firsts)), (select(2, span(lasts))) })
   end)

   it("shift each axis by its own draw, up to a fraction of the side", function()
      -- The repeated edge shows how far the picture has moved: a side then spans fewer pixels.
      local downs, acrosses, unequal = {}, {}, 0
      for index, image in ipairs(datasets.read(counting:map { T.affine { shift = 0.2 } })) do
         downs[index] = SIDE - 1 - (image[SIDE][1][1] - image[1][1][1]) / SIDE
         acrosses[index] = SIDE - 1 - (image[1][SIDE][1] - image[1][1][1])
         unequal = unequal + (math.abs(downs[index] - acrosses[index]) > 1.5 and 1 or 0)
      end
      assert.near(0, datasets.distance({ span(downs) }, { 0, 0.2 * SIDE }), 0.15)
      assert.same({ 0, 0.2 * SIDE }, { span(acrosses) })
      assert.is_true(unequal > COPIES / 8)
   end)

   it("depend on the seed, the epoch and the sample, and on nothing else", function()
      local train = dpt.data.open(folder):map { T.random_crop(2, { padding = 1 }), T.flip() }
      local first = outcomes(train, { batch = 7, seed = 1, readers = 1 }, 1)
      assert.same(
         first,
         (outcomes(train, { batch = 64, seed = 1, readers = 3, shuffle = true }, 1))
      )
      assert.not_same(first, (outcomes(train, { batch = 7, seed = 1 }, 2)))
      assert.not_same(first, (outcomes(train, { batch = 7, seed = 2 }, 1)))
   end)

   it("are central, or do nothing, under no_augment", function()
      local train = dpt.data.open { data = folder, no_augment = true }
      local _, counts = outcomes(train:map {
         T.random_crop(2, { padding = 1 }),
         T.random_resized_crop(2),
         T.affine { rotation = 90 },
         T.flip(),
         T.brightness(0.5),
         T.contrast(1),
      })
      assert.same({ ["1234"] = COPIES }, counts)
   end)
end)
