mod defaults;
mod enforcement;
mod migration;
mod settings;
