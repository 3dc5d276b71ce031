# The object-attentional paper's column V3. Give it after a row's config.
model: inception_v3.tv_in1k
