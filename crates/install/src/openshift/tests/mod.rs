mod conversion;
mod defaults;
mod enforcement;
mod settings;
