from monai_cylindrical.cli import main

if __name__ == "__main__":
    main()
