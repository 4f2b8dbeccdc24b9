mod defaults;
mod enforcement;

mod settings;
