//! Takes any bytes through one parser, and what it accepts on through the product. Only a panic is a failure.

use std::io::Write;
use wlogit::{Device, Format, Model, Options, Penalty, Plot, ReadOptions, Result, Source};

/// `name` is `csv`, `libsvm`, `arrow` or `model`.
pub fn parser(name: &str, bytes: &[u8]) {
    drop(match name {
        "csv" => data(bytes, Format::Csv),
        "libsvm" => data(bytes, Format::Libsvm),
        "arrow" => data(bytes, Format::Arrow),
        "model" => model(bytes),
        _ => panic!("there is no parser {name}"),
    });
}

fn with_source<T>(bytes: &[u8], options: &ReadOptions, work: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    work(&Source::open(&[file.path()], None, options)?)
}

fn data(bytes: &[u8], format: Format) -> Result<()> {
    // Finding the format is a parser too.
    drop(with_source(bytes, &ReadOptions::default(), |_| Ok(())));
    with_source(bytes, &ReadOptions { format: Some(format), ..ReadOptions::default() }, |source| {
        let mut options = Options { device: Device::Cpu, max_iterations: Some(2), ..Options::default() };
        options.penalty = if bytes.len().is_multiple_of(2) { Penalty::C(1.0) } else { Penalty::Lambda(0.0) };
        options.columns.target = (format != Format::Libsvm).then(|| "last".into());
        // A large index is within the limits, but makes a model that takes too long to fuzz.
        if let Source::Libsvm(text) = source
            && text.read(true, &Default::default(), &options.cancel)?.columns > 1_000
        {
            return Ok(());
        }
        let (model, mut saved) = (wlogit::train(source, &options)?.model, Vec::new());
        model.write_json(&mut saved).unwrap();
        assert_eq!(Model::from_json(&saved, "the model that was just saved").unwrap(), model);
        model.predict(source)?;
        model.evaluate(source).map(drop)
    })
}

fn model(bytes: &[u8]) -> Result<()> {
    let model = Model::from_json(bytes, "the model")?;
    model.summary();
    for plot in [Plot::Loss, Plot::Coefficients, Plot::Path] {
        drop(model.plot(plot, None).map(|chart| chart.svg()));
    }
    let (first, last) = (&model.classes[0], &model.classes[model.classes.len() - 1]);
    let table = format!("town,age,y\nEly,30,{first}\nOz,,{last}\n");
    for data in [table, format!("{first} 1:2 3:0.5\n{last} 0:1 9:1\n")] {
        drop(with_source(data.as_bytes(), &model.read_options(ReadOptions::default()), |source| {
            model.predict(source)?;
            model.report(Some(source))
        }));
    }
    Ok(())
}
