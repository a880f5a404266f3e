from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["hairstyle*", "stylegan2_ops"]), "hairstyle.pretrained"],
    package_dir={"hairstyle.pretrained": "pretrained"},
    package_data={
        "stylegan2_ops": ["py.typed", "csrc/*"],
        "hairstyle": ["py.typed"],
        "hairstyle.batch": ["*.html"],
        "hairstyle.core": ["styles/*"],
        "hairstyle.studio": ["static/*"],
        "hairstyle.pretrained": ["*.toml", "*.safetensors", "*.md"],
    },
)
