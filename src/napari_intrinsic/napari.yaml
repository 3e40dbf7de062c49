name: napari-intrinsic
display_name: napari-intrinsic
visibility: public
categories: ["Image Processing", "Dataset"]
contributions:
  commands:
    - id: napari-intrinsic.decompose
      title: Split an image into shading, albedo and noise
      python_name: napari_intrinsic.gui.widgets.decompose:DecomposeWidget
    - id: napari-intrinsic.denoise
      title: Remove noise
      python_name: napari_intrinsic.gui.widgets.denoise:DenoiseWidget
    - id: napari-intrinsic.correct_illumination
      title: Correct uneven illumination
      python_name: napari_intrinsic.gui.widgets.correct_illumination:CorrectIlluminationWidget
    - id: napari-intrinsic.photometric_stereo
      title: Recover normals, albedo and height from a stack of lights
      python_name: napari_intrinsic.gui.widgets.photometric_stereo:PhotometricStereoWidget
    - id: napari-intrinsic.train
      title: Train a model on your own images
      python_name: napari_intrinsic.gui.widgets.train:TrainWidget
    - id: napari-intrinsic.photograph
      title: Open a sample photograph
      python_name: napari_intrinsic.gui.sample_layers:photograph
    - id: napari-intrinsic.noisy_photograph
      title: Open a noisy sample photograph
      python_name: napari_intrinsic.gui.sample_layers:noisy_photograph
    - id: napari-intrinsic.firing_cells
      title: Open a noisy sample movie
      python_name: napari_intrinsic.gui.sample_layers:firing_cells
    - id: napari-intrinsic.uneven_cells
      title: Open a sample of unevenly lit cells
      python_name: napari_intrinsic.gui.sample_layers:uneven_cells
    - id: napari-intrinsic.lit_medal
      title: Open a sample stack for photometric stereo
      python_name: napari_intrinsic.gui.sample_layers:lit_medal
  widgets:
    - command: napari-intrinsic.decompose
      display_name: Decompose
    - command: napari-intrinsic.denoise
      display_name: Denoise
    - command: napari-intrinsic.correct_illumination
      display_name: Correct illumination
    - command: napari-intrinsic.photometric_stereo
      display_name: Photometric stereo
    - command: napari-intrinsic.train
      display_name: Train model
  menus:
    napari/layers/filter:
      - command: napari-intrinsic.decompose
      - command: napari-intrinsic.denoise
      - command: napari-intrinsic.correct_illumination
  sample_data:
    - command: napari-intrinsic.photograph
      key: photograph
      display_name: Photograph
    - command: napari-intrinsic.noisy_photograph
      key: noisy_photograph
      display_name: Noisy photograph
    - command: napari-intrinsic.firing_cells
      key: firing_cells
      display_name: Noisy calcium movie
    - command: napari-intrinsic.uneven_cells
      key: uneven_cells
      display_name: Unevenly lit cells
    - command: napari-intrinsic.lit_medal
      key: lit_medal
      display_name: Medal under 16 lights
